"""The tables that the workbook and the pages show, under headers for people."""

from typing import Any

import polars as pl

from notescore_core.exam.exam import Exam, own_columns
from notescore_core.grades.grades import NOTE, Grades
from notescore_core.grades.results import Results, subscore_columns
from notescore_core.grades.students import STUDENT, beside, students
from notescore_core.metrics.item_analysis import cronbach_alpha, item_analysis

DECIDERS = {
    "model": "Model",
    "live": "Live grader",
    "file": "Faculty (marks file)",
    "blind": "Faculty (marked)",
    "review": "Faculty (reviewed)",
}
_POINTS = {"Points": "points", "Out of": "max_points"}
_PENDING = {"Awaiting review": "pending"}


def standing(record: dict[str, Any]) -> str:
    """How far these grades may be relied on."""
    if final := record["final"]:
        return " ".join([f"Final since {final['at'][:10]}.", *final["overruled"]])
    left_out = "".join(f" The notes in {file} are left out." for file, _ in record["left_out"])
    if not record["pending"]:
        return f"Provisional: nothing awaits review, and the grades have not been made final.{left_out}"
    kind = "Draft, from a model that has not passed its checks" if record["model"]["draft"] else "Provisional"
    return f"{kind}: {record['pending']:,} items await review.{left_out}"


def by_student(grades: Grades, results: Results, exam: Exam) -> pl.DataFrame:
    totals = grades.totals.join(students(exam.notes), on="note_key", maintain_order="left")
    cases = exam.rubric["case_num"].unique(maintain_order=True)
    cases = cases.filter(cases.is_in(totals["case_num"].implode()))
    by_case = totals.group_by("student", maintain_order=True).agg(
        pl.col("points").filter(pl.col("case_num") == case).first().alias(f"Case {case}") for case in cases
    )
    table = results.table.select(
        Student="name", Notes="notes", **_POINTS, Percent=pl.col("percent") / 100, Result="result", **_PENDING
    ).hstack(by_case.drop("student"))
    return _after(beside(table, [*results.subscores, results.table["why"].alias("Why")]), "Student", results.details)


def by_note(grades: Grades, exam: Exam) -> pl.DataFrame:
    share = (pl.col("points") / pl.col("max_points")).fill_nan(None)
    table = grades.totals.select(Note="pn_num", Case="case_num", **_POINTS, Percent=share, **_PENDING)
    notes = grades.totals.select("note_key").join(exam.notes, on="note_key", maintain_order="left")
    table = beside(table, subscore_columns(grades.subscores, notes.select("note_key"), exam))
    return _after(table, "Case", [notes[name] for name in own_columns(notes)])


def by_item(grades: Grades, exam: Exam) -> pl.DataFrame:
    items = grades.items.join(
        exam.rubric.select("feature_key", "feature_text"), on="feature_key", maintain_order="left"
    ).join(students(exam.notes), on="note_key", maintain_order="left")
    headers = {
        **({"name": "Student"} if STUDENT in exam.notes else {}),
        **dict(zip(NOTE, ("Note", "Case"), strict=True)),
        "feature_num": "Item",
        "feature_text": "Wording",
        "found": "Found",
        "points": "Points",
        "evidence": "Evidence",
        "confidence": "Confidence",
        "needs_review": "Awaiting review",
        "decided_by": "Decided by",
        "reason": "Reason for review",
    }
    return items.with_columns(pl.col("decided_by").replace(DECIDERS)).select(*headers).rename(headers)


def analysis(grades: Grades, exam: Exam) -> tuple[pl.DataFrame, pl.DataFrame]:
    """By item and by case. Empty notes are left out: a row of zeros would make any rubric look consistent."""
    written = exam.notes.filter(pl.col("pn_history").str.strip_chars() != "")
    found = grades.items.join(written, on="note_key", how="semi").select("note_key", "feature_key", "found")
    items, cases = item_analysis(found, exam.rubric)
    pending = grades.items.group_by("feature_key").agg(pl.col("needs_review").sum())
    items = exam.rubric.join(items, on="feature_key", maintain_order="left").join(
        pending, on="feature_key", maintain_order="left"
    )
    item_headers = {
        "case_num": "Case",
        "feature_num": "Item",
        "feature_text": "Wording",
        "points": "Points",
        "difficulty": "Difficulty",
        "discrimination": "Discrimination",
        "needs_review": "Awaiting review",
    }
    totals = grades.totals.join(written, on="note_key", how="semi").join(students(exam.notes), on="note_key")
    cases = pl.concat([cases, _across_cases(totals).cast(cases.schema)]) if cases.height > 1 else cases
    cases.columns = ["Case", "Students", "Out of", "Mean", "Standard deviation", "Cronbach's alpha"]
    return items.select(*item_headers).rename(item_headers), cases


def _across_cases(totals: pl.DataFrame) -> pl.DataFrame:
    """The whole exam, with cases as its items, over the students who wrote a note on each."""
    points = totals.pivot("case_num", index="student", values="points").drop("student").drop_nulls()
    overall = points.sum_horizontal()
    return pl.DataFrame(
        {
            "case_num": ["All cases"],
            "notes": points.height,
            "max_points": totals.unique("case_num")["max_points"].sum(),
            "mean": overall.mean(),
            "standard_deviation": overall.std(),
            "alpha": cronbach_alpha(points.to_numpy()),
        }
    ).head(min(points.height, 1))


def _after(table: pl.DataFrame, header: str, own: list[pl.Series]) -> pl.DataFrame:
    """The table with the user's columns after `header`."""
    columns, place = beside(table, own).get_columns(), table.columns.index(header) + 1
    return pl.DataFrame([*columns[:place], *columns[table.width :], *columns[place : table.width]])
