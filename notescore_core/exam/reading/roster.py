"""A class list: what a school knows of its students, and keeps apart from their notes."""

from pathlib import Path

import polars as pl

from notescore_core.errors import InputError
from notescore_core.exam.reading.columns import NOTES_TABLE, VAGUE_STUDENT, Kind
from notescore_core.exam.reading.names import folded, student_key
from notescore_core.exam.reading.problems import Problems, listed
from notescore_core.exam.reading.tables import Table, TableReader

_ID_HEADERS = {
    "student": " ".join((*NOTES_TABLE.headers["student"], *VAGUE_STUDENT)).split(),
    "pn_num": " ".join((*NOTES_TABLE.headers["pn_num"], "id")).split(),
}
# A role for each header, so that several ids side by side help to find the header row, and are no error.
_ROSTER_TABLE = Kind("", (), {name: (name,) for names in _ID_HEADERS.values() for name in names}, needs=())


def read_roster(path: Path, notes: pl.DataFrame) -> pl.DataFrame:
    """`note_key` and the list's columns, for each of its rows and each note of that row's student."""
    whose = "student" if "student" in notes.columns else "pn_num"
    ids = notes.select(
        "note_key", _id=pl.Series([name and student_key(name) for name in notes[whose]], dtype=pl.String)
    )
    problems = Problems()
    tables = TableReader(_ROSTER_TABLE, problems).read(path)
    rows = pl.concat([_rows(table, set(ids["_id"].drop_nulls()), whose) for table in tables], how="diagonal")
    problems.raise_errors()
    if (matched := ids.join(rows, on="_id", maintain_order="left").drop("_id")).is_empty():
        what = "students" if whose == "student" else "ids (no column of theirs names the students)"
        raise InputError(
            f"{path}: no column holds the notes' {what}, such as {listed(notes[whose].drop_nulls().head(1))}. Add one."
        )
    return matched


def _rows(table: Table, known: set[str], whose: str) -> pl.DataFrame:
    """The id is the column that names most students. Its header counts first, or row numbers could pass for ids."""
    columns = {title: table.column(at) for at, title in enumerate(table.header) if title not in ("", "note_key", "_id")}
    ids = {title: [student_key(cell.strip().removesuffix(".0")) for cell in cells] for title, cells in columns.items()}

    def fit(title: str) -> tuple[bool, int]:
        named = len(known.intersection(ids[title]))
        return named > 0 and folded(title) in _ID_HEADERS[whose], named

    best = ids[max(ids, key=fit)] if ids else []
    return pl.DataFrame({"_id": best, **columns}, dict.fromkeys(("_id", *columns), pl.String))
