"""The marks file names notes by id and items by number, but each mark was made on a text and a wording.

A binding records both for a mark, so that one left behind by an edit is noticed. It holds digests and offsets only.
"""

import json
from itertools import product

import polars as pl

from notescore_core.exam.exam import PAIR, SPANS, Exam
from notescore_core.exam.identity import canonical_id, note_key
from notescore_core.exam.line_ends import ended, recounted

UNCHANGED = 0.8  # the share of a changed note's or item's marks from which nobody seems to have marked it again
BINDINGS = pl.Schema(
    {
        **dict.fromkeys(("note", "student", "number"), pl.String()),  # how a row can name them
        **dict.fromkeys(("text", "feature_key"), pl.String()),  # what it was made on
        "found": pl.Boolean(),
        "offsets": pl.String(),  # as the file gave them
        "words": pl.String(),  # the same, counted with LF line ends
        "size": pl.Int32(),  # of the words; null where nobody said where
    }
)
_CONTENT = ["text", "feature_key"]


def id_digest(pn_num: str) -> str:
    """An id may be a student's name, which must not outlast the student's note."""
    return note_key(pn_num, "", "")


def bind(exam: Exam, earlier: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The bindings of the exam's marks, row for row; and the marks, with offsets that changed line ends left behind."""
    marked = exam.notes.join(exam.labels, on="note_key", how="semi").iter_rows(named=True)
    notes = {note["note_key"]: _described(note) for note in marked}
    items = exam.rubric.select("feature_key", "feature_num", "case_num").rows()
    numbers = {key: f"{canonical_id(case)} {canonical_id(number)}" for key, number, case in items}
    known = {row[:2]: row[2:] for row in earlier[*_CONTENT, "offsets", "words"].rows()}
    rows, placed = [], []
    for key, item, found, spans in exam.labels.select(*PAIR, "found", "spans").rows():
        text, plain, note, student, digest = notes[key]
        offsets = words = json.dumps(spans)
        if spans and (before := known.get((digest, item))) and _same_place(offsets, before[0], before[1], plain):
            words, spans = before[1], recounted(json.loads(before[1]), plain, text)
        elif spans:
            words = json.dumps(recounted(spans, text, plain))
        size = None if spans is None else sum(end - start for start, end in json.loads(words))
        rows.append((note, student, numbers[item], digest, item, found, offsets, words, size))
        placed.append(json.dumps(spans))
    spans = pl.Series(placed, dtype=pl.String).str.json_decode(pl.List(pl.List(pl.Int32))).cast(SPANS)
    return pl.DataFrame(rows, BINDINGS, orient="row"), exam.labels.with_columns(spans=spans)


def _same_place(offsets: str, given_before: str, words: str, plain: str) -> bool:
    """Whether the offsets are those of the remembered words, counted with any line ends."""
    if offsets in (given_before, words):
        return True
    return offsets == json.dumps(recounted(json.loads(words) or [], plain, ended(plain, "\r\n")))


def _described(note: dict[str, str]) -> tuple[str, str, str, str | None, str]:
    text, case, student = note["pn_history"], note["case_num"], note.get("student")
    plain = ended(text)
    return text, plain, id_digest(note["pn_num"]), student and note_key(student, case, ""), note_key("", case, plain)


def left_behind(now: pl.DataFrame, earlier: pl.DataFrame, marks: pl.DataFrame) -> tuple[list[str], list[str]]:
    """The keys of the notes, and of the items, that an edit has given marks which were made for another.

    A mark that says what it said before of the same text and wording is in its place, under whatever id and number.
    """
    now = now.with_columns(marks["note_key"]).with_row_index("mark")
    in_place = now.join(earlier, on=[*_CONTENT, "found", "words"], how="semi")["mark"]
    if len(in_place) == now.height:
        return [], []
    names = product(("note", "student", "text"), ("number", "feature_key"))
    suspects = (
        pl.concat(_rebound(now, earlier, [note, item]) for note, item in names)
        .group_by("mark", *PAIR)
        .agg(pl.col("stayed", "new_text", "new_wording").any())
        .filter(~(pl.col("stayed") & pl.col("mark").is_in(in_place.implode())))  # these fit either story
    )

    again = now.join(earlier.unique(_CONTENT, keep="none"), on=_CONTENT).with_columns(
        followed=pl.col("mark").is_in(in_place.implode())
    )

    def doubtful(key: str, changed: str, name: str) -> list[str]:
        """Those that took over another's marks, and those whose own did not follow them to a new id or number."""
        stayed = suspects.filter(changed).group_by(key).agg(pl.col("stayed").mean() >= UNCHANGED).filter("stayed")
        renamed = again.filter(pl.col(name) != pl.col(f"{name}_right"))
        lost = renamed.group_by(key).agg(lost=pl.col("followed").mean() < UNCHANGED).filter("lost")
        return [*stayed[key], *lost[key]]

    return doubtful("note_key", "new_text", "note"), doubtful("feature_key", "new_wording", "number")


def _rebound(now: pl.DataFrame, earlier: pl.DataFrame, name: list[str]) -> pl.DataFrame:
    """The marks for which this way of naming a pair meant another text or wording before."""
    before = earlier.unique([*{*name, *_CONTENT}, "found", "offsets"]).select(pl.all().name.suffix("_before"))
    # Quoted words are looked up anew in a new text, so of the words only their size is sure to stay.
    same_words = (pl.col("offsets") == pl.col("offsets_before")) | (pl.col("size") == pl.col("size_before"))
    return (
        now.join(before, left_on=name, right_on=[f"{part}_before" for part in name], coalesce=False)
        .select(
            *("mark", *PAIR),
            stayed=(pl.col("found") == pl.col("found_before")) & same_words.fill_null(True),
            new_text=pl.col("text") != pl.col("text_before"),
            new_wording=pl.col("feature_key") != pl.col("feature_key_before"),
        )
        .filter(pl.col("new_text") | pl.col("new_wording"))
    )


def merged(now: pl.DataFrame, earlier: pl.DataFrame) -> pl.DataFrame:
    """Marks that have left the file are kept in mind, for they may come back after the notes have changed."""
    gone = earlier.join(now, on=["note", "number"], how="anti").join(now, on=_CONTENT, how="anti")
    return pl.concat([now, gone]).sort("note", "number")
