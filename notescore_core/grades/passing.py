"""Who passes by the faculty's marks, and who by a model's answers."""

from dataclasses import replace

import polars as pl

from notescore_core.exam.exam import LABELS, PAIR, SPANS, Exam
from notescore_core.grades.grades import Grades, grade
from notescore_core.grades.results import cases_needed, results_of
from notescore_core.grades.scored import LIVE, Scored
from notescore_core.grades.students import students


def passes(counts: pl.DataFrame, exam: Exam) -> pl.DataFrame:
    """From the `pair_counts` of fully marked notes, a row for each note: whether its `student` passes by `gold` and
    by `predicted`, and whether that rests on only `part` of their notes, as it mostly does after an audit."""
    notes = exam.notes.join(counts, on="note_key", how="semi", maintain_order="left")
    marked = Exam(exam.rubric, notes, LABELS.to_frame(), grading=replace(exam.grading, cases_per_student=1))
    faculty, model = (_results(counts.select(*PAIR, found=side), marked) for side in ("gold", "predicted"))
    results = faculty.select(
        "student",
        gold=pl.col("result") == "pass",
        predicted=model["result"] == "pass",
        part=pl.col("notes") < cases_needed(exam),
    )
    return students(notes).select("note_key", "student").join(results, on="student", maintain_order="left")


def _results(found: pl.DataFrame, exam: Exam) -> pl.DataFrame:
    answers = found.with_columns(spans=pl.lit([], SPANS), confidence=1.0, needs_review=False)
    grades = Grades.joined(grade(Scored(exam, answers, LIVE, ""), exam.labels))
    return results_of(grades, exam).table.sort("student")
