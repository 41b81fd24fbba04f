"""Which subgroup each note is in, by a column of the notes or of a class list."""

from difflib import get_close_matches

import polars as pl

from notescore_core.errors import InputError
from notescore_core.exam.exam import own_columns
from notescore_core.exam.reading.names import folded
from notescore_core.exam.reading.problems import listed
from notescore_core.grades.students import students

BLANK = "(blank)"


def groups_by(column: str, notes: pl.DataFrame, roster: pl.DataFrame | None = None) -> tuple[str, pl.DataFrame]:
    """The column's header, and `note_key, student, group`. Capitals and spacing make no other group."""
    header, table = _find(column, notes, roster)
    value, key = pl.col("value"), pl.col("key")
    given = (
        table.select("note_key", value=pl.col(header).str.replace_all(r"\s+", " ").str.strip_chars())
        .filter(value != "")
        .with_columns(key=value.str.to_lowercase())
        .select("note_key", group=value.mode().min().over(key))
        .unique()
    )
    if (twice := notes.join(given.filter(pl.col("note_key").is_duplicated()), on="note_key", how="semi")).height:
        who = twice.get_column("student", default=twice["pn_num"]).unique(maintain_order=True)
        raise InputError(f"The class list gives {listed(who, 5)} more than one {header!r}. Keep one row for each.")
    # A form may ask a student only once.
    group = pl.col("group")
    known = group.drop_nulls()
    students_own = pl.when(known.n_unique() == 1).then(known.first()).over("student")
    groups = students(notes).join(given, on="note_key", how="left", maintain_order="left")
    return header, groups.select("note_key", "student", group=pl.coalesce(group, students_own, pl.lit(BLANK)))


def _find(column: str, notes: pl.DataFrame, roster: pl.DataFrame | None) -> tuple[str, pl.DataFrame]:
    tables = dict.fromkeys(("case_num", *own_columns(notes)), notes)
    if roster is not None:
        tables |= dict.fromkeys(roster.drop("note_key").columns, roster)
    headers = {folded(header): header for header in tables}
    if header := column if column in tables else headers.get(folded(column)):
        return header, tables[header]
    close = get_close_matches(folded(column), headers, n=1)
    raise InputError(
        f"There is no column {column!r} in the notes{'' if roster is None else ' or the class list'}. "
        + (f"Did you mean {headers[close[0]]!r}? " if close else "")
        + f"The columns are {listed(tables)}."
        + (" If a class list has it, give that file with --roster." if roster is None else "")
    )
