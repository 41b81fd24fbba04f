"""The faculty's marks: for a note and an item, whether it is found and in which words."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from notescore_core.exam.exam import LABELS, RATINGS
from notescore_core.exam.reading.cells import NO, YES, as_number, refuse_errors
from notescore_core.exam.reading.columns import LABELS_TABLE
from notescore_core.exam.reading.grid import Grid
from notescore_core.exam.reading.layout import Layout
from notescore_core.exam.reading.names import clean_id
from notescore_core.exam.reading.offsets import Located, check_offsets
from notescore_core.exam.reading.pairs import Pairs, UnknownNoteError
from notescore_core.exam.reading.problems import Problems, RowError, listed, shown, to_paste
from notescore_core.exam.reading.quotes import MissingQuoteError, listed_phrases, locate
from notescore_core.exam.reading.tables import Table, TableReader
from notescore_core.exam.spans import Span, merge_spans, parse_location_groups

_NO_QUOTE = {"-", "–", "—", "n/a", "na", "none", "no", "absent", "not found", "0"}


@dataclass(slots=True)
class _Label:
    table: Table
    row: int
    found: bool
    marks: list[Located]  # offsets as the file gives them
    located: list[Span]  # quotes that were looked up
    placed: bool  # False once any of its evidence could not be placed

    @property
    def spans(self) -> list[Span] | None:
        if not self.found:
            return []
        if not self.placed or not all(mark.pieces for mark in self.marks):
            return None  # some of the right words would be taught as wrong
        return merge_spans([*self.located, *(piece for mark in self.marks for piece in mark.pieces)]) or None


Marks = dict[tuple[str, str, str, bool], _Label]  # by note, item, rater and whether it is found


def load_labels(
    layout: Layout, pairs: Pairs, problems: Problems, notes_pending: bool
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """LABELS and RATINGS. `notes_pending` says that a file in incoming/ was left out, which may hold unknown notes."""
    if not (path := layout.find(LABELS_TABLE, problems)):
        return LABELS.to_frame(), RATINGS.to_frame()
    grid, marks = Grid(pairs), Marks()
    reader = TableReader(LABELS_TABLE, problems, layout.columns(LABELS_TABLE), pairs.cases, grid.spread)
    for table in reader.read(path, layout["labels"].get("sheet")):
        _add_marks(marks, grid.unfolded(table), pairs, notes_pending)
    check_offsets([mark for label in marks.values() for mark in label.marks], problems)
    problems.raise_errors()
    found = sum(label.found for label in marks.values())
    problems.readings[-1].summary = f"Marks: {found:,} found and {len(marks) - found:,} absent."
    if marks and found == len(marks):
        remedy = "A blank cell or a missing row means not marked. Write no, or [], where a note lacks the item."
        problems.warn(str(path), "no mark says that an item is absent", remedy)
    return _agreed(marks, problems)


def _add_marks(marks: Marks, table: Table, pairs: Pairs, notes_pending: bool) -> None:
    answers, items = _answers(table), {item.strip() for item in table.cells("feature_num")}
    zeros_kept = any(re.fullmatch(r"\d+[.,]\d+0", item) for item in items)
    weighty = set()  # items on which a grid's 1 may have meant one point of several
    records = table.records("rater", "found", "points", "location", "annotation", "start", "end")
    for (row, rater, *given), ids in zip(records, pairs.cells(table), strict=True):
        answer, points, location, annotation, start, end = cells = [cell.strip() for cell in given]
        if not any(cells):
            continue
        try:
            refuse_errors(*cells)
            note, feature = pairs.find(*ids)
            if not zeros_kept and re.fullmatch(r"\d+[.,]\d*[1-9]", ids[3]) and pairs.feature(note.case, f"{ids[3]}0"):
                raise RowError(
                    f"the item {shown(ids[3])} may be {ids[3]}0, whose last 0 a spreadsheet drops",
                    "Name the items by their wording, or format the column as text and enter the numbers again, with "
                    "a row, even an unmarked one, for an item that ends in 0.",
                )
            found = _found(answer, answers) if answer else _earned(points, feature.points, answers, table)
            if answer == "1" and feature.points > 1 and not any(table.header):
                weighty.add(feature.feature_num)
            if start + end and not location and "start" in table.roles:
                location = f"{clean_id(start)} {clean_id(end)}"
            if label := _read_label(table, row, note.text, found, location, annotation):
                key = note.key, feature.key, " ".join(rater.split())
                if key[2] and (other := marks.get((*key, not label.found))):
                    what = f"this mark conflicts with the same rater's at {other.table.where(other.row)}"
                    raise RowError(what, "Keep the right one.")
                if (first := marks.setdefault((*key, label.found), label)) is not label:  # a row for each phrase
                    first.marks += label.marks
                    first.located += label.located
                    first.placed &= label.placed
        except RowError as error:
            waits = notes_pending and isinstance(error, UnknownNoteError)
            (table.problems.warn if waits else table.problems.error)(table.where(row), *error.args)
    if weighty:
        remedy = "Write yes and no to silence this. If 1 is a part of the points, make it two items in a group."
        table.warn(f"1 is read as found, and earns all the points of the items {listed(sorted(weighty))}", remedy)


def _agreed(marks: Marks, problems: Problems) -> tuple[pl.DataFrame, pl.DataFrame]:
    absent = {key[:2]: label for key, label in marks.items() if not label.found}
    disputed = {key[:2]: label for key, label in marks.items() if label.found and key[:2] in absent}
    for pair, label in disputed.items():
        what = f"this says found, and row {absent[pair].row} says absent"
        problems.warn(label.table.where(label.row), what, "Neither counts until you settle it with notescore review.")
    labels: dict[tuple[str, str], list[Span] | None] = {}
    for (note, item, _, _), label in marks.items():
        if (note, item) not in disputed:
            spans, earlier = label.spans, labels.get((note, item))
            labels[note, item] = merge_spans([*earlier, *(spans or ())]) if earlier else spans
    rated = [(key, label.spans) for key, label in marks.items() if key[2] or key[:2] in disputed]
    raters = pl.Series([key[2] or None for key, _ in rated], dtype=pl.String)
    ratings = pair_frame([(key[:2], spans) for key, spans in rated]).with_columns(source=pl.lit("file"), rater=raters)
    return pair_frame(labels.items()).with_columns(source=pl.lit("file")), ratings


def pair_frame(pairs: Collection[tuple[tuple[str, str], list[Span] | None]]) -> pl.DataFrame:
    """`note_key, feature_key, found, spans`, where None stands for found with no place."""
    columns = {
        "note_key": [note for (note, _), _ in pairs],
        "feature_key": [feature for (_, feature), _ in pairs],
        "found": [each != [] for _, each in pairs],
        "spans": [json.dumps(each) if each != [] else "[]" for _, each in pairs],
    }
    frame = pl.DataFrame(columns, schema={name: LABELS[name] for name in columns} | {"spans": pl.String})
    # Polars builds nested lists from JSON many times faster than from Python objects.
    return frame.with_columns(pl.col("spans").str.json_decode(pl.List(pl.List(pl.Int32))).cast(LABELS["spans"]))


def location_groups(cell: str) -> list[list[Span]]:
    try:
        return parse_location_groups(cell)
    except ValueError:
        what = f"the location {shown(cell)} is" if not any(map(str.isalpha, cell)) else "the location holds words,"
        raise RowError(
            f"{what} not a list of offsets",
            "Write start and end offsets, as 10 20;30 35 or ['10 20', '30 35']. Quoted words go under annotation. "
            'If a Start column holds no offsets, write start = "" under [labels] in exam.toml.',
        ) from None


def _answers(table: Table) -> dict[str, bool | None]:
    """What each word in the `found` column means. An x is a tick, unless it stands opposite ticks."""
    used = {cell.strip().lower() for cell in (*table.cells("found"), *table.cells("points"))}
    cross = {} if used & YES and not used & NO else {"x": True}
    return {"": None, **dict.fromkeys(YES, True), **dict.fromkeys(NO, False), **cross}


def _found(cell: str, answers: dict[str, bool | None]) -> bool | None:
    if cell.lower() not in answers:
        what = "could mean yes or no here" if cell.lower() == "x" else "is neither yes nor no"
        value = shown(cell) if len(cell.split()) == 1 else "its text"
        raise RowError(f"found: {value} {what}", "Write yes or no (or 1 or 0), or leave it blank if not marked.")
    return answers[cell.lower()]


def _earned(cell: str, worth: float, answers: dict[str, bool | None], table: Table) -> bool | None:
    """A mark that is given as points. An item is found or absent, so it earns all of them or none."""
    if (points := as_number(cell)) is None:
        return _found(cell, answers)
    if points not in (0, worth):
        remedy = "An item earns all its points or none: for partial credit, make it two items in a group."
        if header := table.header[table.roles["points"]]:
            remedy += f" If 1 only means found, say so {to_paste('labels', {'found': header})}"
        raise RowError(f"the mark is {points:g}, and the item is worth {worth:g}", remedy)
    return points != 0


def _read_label(table: Table, row: int, text: str, found: bool | None, location: str, annotation: str) -> _Label | None:
    if not found and location in ("", "[]") and annotation in ("", "[]"):  # most rows
        return _Label(table, row, False, [], [], True)
    where = table.where(row)
    groups = location_groups(location)
    phrases = listed_phrases(annotation)
    if annotation.lower() in _NO_QUOTE and not groups and not found:
        if found is None and not location:
            raise RowError("the annotation may be a quote or mean absent", "Write [] for absent, or fill in `found`.")
        annotation = ""
    quoted = bool(annotation if phrases is None else phrases)
    verdicts = (found, bool(groups) if location else None, quoted if annotation and not groups else None)
    says = {verdict for verdict in verdicts if verdict is not None}
    if len(says) > 1:
        raise RowError(
            "one cell says that the item is found and another that it is absent",
            "Make found, location and annotation agree; [] means absent.",
        )
    label = _Label(table, row, says.pop(), [], [], True)
    if groups:
        if all(start == end for group in groups for start, end in group):
            raise RowError(f"the location {shown(location)} is empty", "Write [] for absent, or the words' offsets.")
        label.marks = _marks(where, text, groups, [annotation] if phrases is None and annotation else phrases or [])
    elif quoted:
        try:
            label.located = locate(annotation, text)
        except RowError as error:
            table.problems.warn(where, *error.args)
            label.placed = False
            if isinstance(error, MissingQuoteError) and not found:
                return None
    return label


def _marks(where: str, text: str, groups: list[list[Span]], phrases: list[str]) -> list[Located]:
    if not phrases:
        return [Located(where, text, [piece], None) for group in groups for piece in group]
    whole = Located(where, text, [piece for group in groups for piece in group], " ".join(phrases))
    if len(groups) != len(phrases) or whole.fits(whole.pieces):
        return [whole]
    return [Located(where, text, group, phrase) for group, phrase in zip(groups, phrases, strict=True)]
