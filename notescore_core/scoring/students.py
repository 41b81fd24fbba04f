"""The user's own columns, and which notes are one student's."""

import re

import polars as pl

from notescore_core.exam.exam import NOTES

# Headers that tell students apart, most telling first, without spaces or punctuation.
STUDENT_HEADERS = [
    f"{person}{detail}"
    for detail in ("id", "number", "no", "num", "", "name")
    for person in ("student", "candidate", "examinee", "learner")
]


def own_columns(notes: pl.DataFrame) -> list[str]:
    return [name for name in notes.columns if name not in NOTES]


def with_own_columns(table: pl.DataFrame, notes: pl.DataFrame, columns: list[str] | None = None) -> pl.DataFrame:
    """The table with the user's columns for each `note_key`. One whose name is taken gets a suffix."""
    own = notes[["note_key", *(own_columns(notes) if columns is None else columns)]]
    return table.join(own, on="note_key", how="left", suffix=" (notes file)", maintain_order="left")


def student_column(notes: pl.DataFrame) -> str | None:
    headers = {re.sub(r"[\W_]", "", name.lower()): name for name in own_columns(notes)}
    return next((headers[header] for header in STUDENT_HEADERS if header in headers), None)


def students(notes: pl.DataFrame) -> pl.DataFrame:
    """`note_key`, a number for each `student`, and the `name` to show.

    A note stands alone if nothing says whose it is, or if its student has two notes on one case: they may be namesakes,
    and neither may get the other's points or read the other's note.
    """
    column = student_column(notes)
    given = notes.get_column(column) if column else pl.Series([None] * notes.height, dtype=pl.String)
    name, note = pl.col("name"), pl.format("note {}", "pn_num")
    alone = name.is_null() | pl.col("case_num").is_duplicated().any().over("name")
    return (
        notes.select("note_key", "pn_num", "case_num", name=given.str.strip_chars().replace("", None))
        .with_row_index()
        .select(
            "note_key",
            student=pl.when(alone).then("index").otherwise(pl.col("index").min().over("name")),
            name=pl.when(alone).then(pl.concat_str(name, note, separator=", ", ignore_nulls=True)).otherwise(name),
        )
    )


def student_details(notes: pl.DataFrame, owners: pl.DataFrame) -> list[str]:
    """The user's columns that describe a student rather than a note: those that never vary within one."""
    count = owners["student"].n_unique()
    return [
        name
        for name in own_columns(notes)
        if pl.DataFrame({"student": owners["student"], "value": notes[name]}).n_unique() == count
    ]
