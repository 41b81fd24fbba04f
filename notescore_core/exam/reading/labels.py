"""The faculty's labels: for a note and a feature, whether it is found and in which words."""

import json
from dataclasses import dataclass

import polars as pl

from notescore_core.exam.exam import LABELS
from notescore_core.exam.reading.offsets import Located, check_offsets
from notescore_core.exam.reading.pairs import Pairs, UnknownNoteError
from notescore_core.exam.reading.problems import Problems, RowError, shown
from notescore_core.exam.reading.quotes import MissingQuoteError, listed_phrases, locate
from notescore_core.exam.reading.tables import Table
from notescore_core.exam.spans import Span, merge_spans, parse_location_groups

_YES = {"yes", "y", "true", "t", "1", "1.0", "1,0", "found", "present", "✓", "✔", "☑"}
_NO = {"no", "n", "false", "f", "0", "0.0", "0,0", "not found", "absent", "missing", "✗", "✘", "☐"}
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


def load_labels(tables: list[Table], pairs: Pairs, problems: Problems, notes_pending: bool) -> pl.DataFrame:
    """`notes_pending` says that a file in incoming/ was left out, so labels for unknown notes may be its notes'."""
    labels: dict[tuple[str, str], _Label] = {}
    for table in tables:
        answers = _answers(table)
        records = table.records("found", "location", "annotation")
        for (row, answer, location, annotation), ids in zip(records, pairs.cells(table), strict=True):
            cells = answer.strip(), location.strip(), annotation.strip()
            if not any(cells):
                continue
            try:
                note, feature = pairs.find(*ids)
                label = _read_label(table, row, note.text, _found(cells[0], answers), *cells[1:], problems)
                if label and (first := labels.setdefault((note.key, feature.key), label)) is not label:
                    _join(first, label)
            except RowError as error:
                waits = notes_pending and isinstance(error, UnknownNoteError)
                (problems.warn if waits else problems.error)(table.where(row), *error.args)
    check_offsets([mark for label in labels.values() for mark in label.marks], problems)
    problems.raise_errors()
    if labels and all(label.found for label in labels.values()):
        remedy = "A blank cell or a missing row means not marked. Write no, or [], where a note lacks the item."
        problems.warn(tables[0].sheet.file, "no label says that an item is absent", remedy)
    frame = pair_frame({pair: label.spans for pair, label in labels.items()})
    return frame.with_columns(source=pl.lit("file")).select(LABELS.names())


def pair_frame(spans: dict[tuple[str, str], list[Span] | None]) -> pl.DataFrame:
    """`note_key, feature_key, found, spans`, where None stands for found with no place."""
    columns = {
        "note_key": [note for note, _ in spans],
        "feature_key": [feature for _, feature in spans],
        "found": [each != [] for each in spans.values()],
        "spans": [json.dumps(each) if each != [] else "[]" for each in spans.values()],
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
            "Write start and end offsets, as 10 20;30 35 or ['10 20', '30 35']. Quoted words go under annotation.",
        ) from None


def _answers(table: Table) -> dict[str, bool | None]:
    """What each word in the `found` column means. An x is a tick, unless it stands opposite ticks."""
    used = {cell.strip().lower() for cell in table.cells("found")}
    cross = {} if used & _YES and not used & _NO else {"x": True}
    return {"": None, **dict.fromkeys(_YES, True), **dict.fromkeys(_NO, False), **cross}


def _found(cell: str, answers: dict[str, bool | None]) -> bool | None:
    if cell.lower() not in answers:
        what = "could mean yes or no here" if cell.lower() == "x" else "is neither yes nor no"
        value = shown(cell) if len(cell.split()) == 1 else "its text"
        raise RowError(f"found: {value} {what}", "Write yes or no (or 1 or 0), or leave it blank if not marked.")
    return answers[cell.lower()]


def _read_label(
    table: Table, row: int, text: str, found: bool | None, location: str, annotation: str, problems: Problems
) -> _Label | None:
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
            problems.warn(where, *error.args)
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


def _join(first: _Label, second: _Label) -> None:
    """A pair may have a row for each phrase."""
    if first.found != second.found:
        raise RowError(
            f"this label conflicts with {first.table.where(first.row)}: one says found and the other absent",
            "Keep the right one.",
        )
    first.marks += second.marks
    first.located += second.located
    first.placed &= second.placed
