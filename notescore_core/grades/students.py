"""The user's own columns, and which notes are one student's."""

import polars as pl

from notescore_core.exam.exam import NOTES

STUDENT = "student"  # the reader's name for the column that says whose a note is


def own_columns(notes: pl.DataFrame) -> list[str]:
    return [name for name in notes.columns if name not in NOTES]


def with_own_columns(table: pl.DataFrame, notes: pl.DataFrame, columns: list[str] | None = None) -> pl.DataFrame:
    """The table with the user's columns for each `note_key`. One whose name is taken gets a suffix."""
    own = notes[["note_key", *(own_columns(notes) if columns is None else columns)]]
    return table.join(own, on="note_key", how="left", suffix=" (notes file)", maintain_order="left")


def students(notes: pl.DataFrame) -> pl.DataFrame:
    """`note_key`, a number for each `student`, and the `name` to show.

    A note stands alone if nothing says whose it is, or if its student has two notes on one case: they may be namesakes,
    and neither may get the other's points or read the other's note.
    """
    given = notes.get_column(STUDENT, default=pl.Series([None] * notes.height, dtype=pl.String))
    name, note = pl.col("name"), pl.format("note {}", "pn_num")
    alone = name.is_null() | pl.col("case_num").is_duplicated().any().over("name")
    return (
        notes.select("note_key", "pn_num", "case_num", name=given)
        .with_row_index()
        .select(
            "note_key",
            student=pl.when(alone).then("index").otherwise(pl.col("index").min().over("name")),
            name=pl.when(alone).then(pl.concat_str(name, note, separator=", ", ignore_nulls=True)).otherwise(name),
        )
    )


def student_details(notes: pl.DataFrame, owners: pl.DataFrame) -> list[str]:
    """The user's other columns that describe a student rather than a note: those that never vary within one."""
    count = owners["student"].n_unique()
    return [
        name
        for name in own_columns(notes)
        if name != STUDENT and pl.DataFrame({"student": owners["student"], "value": notes[name]}).n_unique() == count
    ]
