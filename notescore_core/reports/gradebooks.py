"""Exports that Canvas and Moodle import. docs/grades.md names the source files that their forms follow."""

from pathlib import Path

import polars as pl

from notescore_core.csv_files import write_csv
from notescore_core.grades.results import Results
from notescore_core.grades.students import beside, is_headed

CANVAS, MOODLE = "canvas.csv", "moodle.csv"


def write_gradebooks(results: Results, title: str, folder: Path) -> None:
    """Leaves out students with no grade, as a blank would erase one, and unknown ones, at whom Moodle gives up."""
    graded = results.table["known"] & results.table["percent"].is_not_null()
    if graded.any():
        table, details = results.table.filter(graded), [column.filter(graded) for column in results.details]
        write_csv(_canvas(table, details, title), folder / CANVAS)
        grades = (pl.col(unit).alias(f"{title} ({unit})") for unit in ("percent", "points"))
        write_csv(beside(table.select(pl.col("name").alias("student"), *grades), details), folder / MOODLE)


def _canvas(table: pl.DataFrame, details: list[pl.Series], title: str) -> pl.DataFrame:
    """Canvas tries the SIS id, then the login, then the name. Its own ID stays blank, since a school's number for one
    student could be Canvas's for another."""

    def own(header: str) -> pl.Series:
        return next((column for column in details if is_headed(column, header)), table["name"])

    maxima, blank = table["max_points"].unique(), pl.lit(None, pl.String)
    unit, possible = ("points", maxima.item()) if len(maxima) == 1 else ("percent", 100.0)
    columns: dict[str, pl.Expr | pl.Series] = {
        "Student": pl.coalesce("full_name", "name"),
        "ID": blank,
        "SIS User ID": own("sis(user)?id"),
        "SIS Login ID": own("(sis)?login(id)?"),
        "Section": blank,
        title: pl.col(unit),
    }
    heading = pl.DataFrame({"Student": ["Points Possible"], title: [possible]})
    return pl.concat([heading, table.select(**columns)], how="diagonal")[list(columns)]
