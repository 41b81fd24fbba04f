"""The user's own columns, and which notes are one student's."""

import re

import polars as pl

from notescore_core.exam.exam import own_columns

STUDENT = "student"  # the reader's name for the column that says whose a note is
WHOSE = "(student|candidate|examinee|learner)?s?"
NAME, SURNAME = f"{WHOSE}(first|given|fore|last|family|sur|full|preferred)?names?", f"{WHOSE}(last|family|sur)names?"


def with_own_columns(table: pl.DataFrame, notes: pl.DataFrame) -> pl.DataFrame:
    """The table with the user's columns for each `note_key`."""
    own = table.select("note_key").join(notes, on="note_key", how="left", maintain_order="left")
    return beside(table, [own[name] for name in own_columns(notes)])


def beside(table: pl.DataFrame, columns: list[pl.Series]) -> pl.DataFrame:
    """The table with columns that the user named. One whose name is taken gets a suffix."""
    named = {column.name: column for column in table}
    for column in columns:
        name = column.name
        while name in named:
            name += " (notes file)"
        named[name] = column
    return pl.DataFrame(named)


def students(notes: pl.DataFrame) -> pl.DataFrame:
    """`note_key`, a number for each `student`, the `name` to show, and whether it is `known` whose the note is.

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
            known=~alone,
        )
    )


def student_details(notes: pl.DataFrame) -> list[pl.Series]:
    """The user's columns that describe a student rather than a note, with a value for each of `students`: their names,
    and the columns that never vary within a student, blanks aside."""
    owners, details, filled = students(notes).select("student"), [], pl.col("value").drop_nulls()
    for name in own_columns(notes):
        values = owners.with_columns(value=notes[name]).group_by("student", maintain_order=True)
        found = values.agg(filled.first(), varies=filled.n_unique() > 1)
        if name != STUDENT and (is_headed(found["value"].alias(name), NAME) or not found["varies"].any()):
            details.append(found["value"].alias(name))
    return details


def full_names(details: list[pl.Series]) -> pl.Expr:
    """Each student's name from their details, the surname last; null if they hold none."""
    parts = sorted((part for part in details if is_headed(part, NAME)), key=lambda part: is_headed(part, SURNAME))
    return pl.concat_str(pl.lit(None, pl.String), *parts, separator=" ", ignore_nulls=True).replace("", None)


def is_headed(column: pl.Series, pattern: str) -> bool:
    return bool(re.fullmatch(pattern, re.sub(r"[\W_]", "", column.name.lower())))
