"""Each student's result over all their notes: pass, fail or incomplete, and why."""

from dataclasses import dataclass

import polars as pl

from notescore_core.exam.exam import Exam
from notescore_core.exam.points import DIGITS, SUM
from notescore_core.grades.grades import Grades
from notescore_core.grades.students import STUDENT, full_names, student_details, students
from notescore_core.grades.wording import READABLE

INCOMPLETE = "incomplete"
ALONE = "This note stands alone: its student is blank, or has two notes on one case."


@dataclass(frozen=True)
class Results:
    """The table and each column have a row for each student, in the order of their first notes."""

    # student, name, known, full_name, the first note_key, notes, points, max_points, pending, percent, result, why
    table: pl.DataFrame
    subscores: list[pl.Series]  # one for each section, under its name
    details: list[pl.Series]  # the user's columns that describe a student


def results_of(grades: Grades, exam: Exam) -> Results:
    owners, details = students(exam.notes), student_details(exam.notes)
    totals = grades.totals.join(owners, on="note_key", maintain_order="left")
    table = totals.group_by("student", maintain_order=True).agg(
        pl.col("note_key", "name", "known").first(),
        pl.len().alias("notes"),
        SUM,
        pl.col("max_points").sum().round(DIGITS),
        pl.col("pending").sum(),
        sat="case_num",
    )
    table = table.join(_critical_failures(totals, exam.rubric), on="student", how="left", maintain_order="left")
    table = table.with_columns(full_name=full_names(details), **_verdict(exam)).drop("sat", "critical")
    subscores = subscore_columns(grades.subscores.join(owners, on="note_key"), table.select("student"), exam)
    return Results(table, subscores, details)


def subscore_columns(subscores: pl.DataFrame, rows: pl.DataFrame, exam: Exam) -> list[pl.Series]:
    """For each section of the rubric, its points for each of `rows`, which are keys of notes or of students."""
    sums = subscores.group_by(*rows.columns, "section").agg(SUM)

    def column(section: str) -> pl.Series:
        own = sums.filter(pl.col("section") == section)
        return rows.join(own, on=rows.columns, how="left", maintain_order="left")["points"].alias(section)

    return [column(section) for section in exam.rubric["section"].drop_nulls().unique(maintain_order=True)]


def cases_needed(exam: Exam) -> int:
    """For a student's result. Where no column says whose a note is, each note is graded alone."""
    return (exam.grading.cases_per_student or exam.rubric["case_num"].n_unique()) if STUDENT in exam.notes else 1


def _verdict(exam: Exam) -> dict[str, pl.Expr]:
    """An incomplete student has no percent, since it would be of only some cases."""
    cases, mark = exam.rubric["case_num"].unique(maintain_order=True), exam.grading.pass_percent
    needed = cases_needed(exam)
    short = pl.col("notes") < needed
    percent = pl.when(~short & (pl.col("max_points") > 0)).then(100 * pl.col("points") / pl.col("max_points"))
    under = percent.round(DIGITS) < pl.lit(mark, pl.Float64)  # null with no pass mark
    missing = _joined(
        *(pl.when(~pl.col("sat").list.contains(pl.lit(case))).then(pl.lit(case)) for case in cases), by=", "
    )
    return {
        "percent": percent.round(2),
        "result": pl.coalesce(
            pl.when(short).then(pl.lit(INCOMPLETE)),
            pl.when(under | pl.col("critical").is_not_null()).then(pl.lit("fail")),
            pl.when(~under).then(pl.lit("pass")),
        ),
        "why": _joined(
            pl.when(short).then(pl.format("Has {} of {} cases, and no note on: {}.", "notes", needed, missing)),
            pl.when(short & ~pl.col("known")).then(pl.lit(ALONE)),
            pl.col("critical"),
            pl.when(under).then(pl.lit(f"Under the pass mark of {mark or 0:g}%.")),
            by=" ",
        ),
    }


def _joined(*texts: pl.Expr, by: str) -> pl.Expr:
    return pl.concat_str(texts, separator=by, ignore_nulls=True).replace("", None)


def _critical_failures(totals: pl.DataFrame, rubric: pl.DataFrame) -> pl.DataFrame:
    """`student`, and a sentence for each `critical` item that fails them."""
    what = pl.when(pl.col("points") < 0).then(pl.lit("Critical error")).otherwise(pl.lit("Critical item missed"))
    sentences = rubric.select(
        failed="feature_key", critical=pl.format("{} in case {}: {}.", what, "case_num", READABLE)
    )
    failures = totals.select("student", "failed").explode("failed").join(sentences, on="failed", maintain_order="left")
    return failures.group_by("student").agg(pl.col("critical").str.join(" "))
