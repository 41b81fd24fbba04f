"""Has a model mark an exam's notes."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import polars as pl

from notescore_core.exam.decisions import within
from notescore_core.exam.exam import Exam
from notescore_core.exam.near_copies import copy_groups
from notescore_core.exam.reader import read_notes, read_test_pairs
from notescore_core.grades.scored import ModelUsed
from notescore_core.scoring.note_flags import COPIED, flagged
from notescore_core.scoring.scorer import Scorer

COPY_OVERLAP = 0.7  # of two notes' word trigrams, stock phrases aside


def notes_to_score(exam: Exam, exam_folder: Path, notes: Path | None) -> tuple[Exam, pl.DataFrame | None]:
    """The exam, or its rubric with other `notes`; and the pairs of its test file, which apply only to its own."""
    if notes is None:
        return exam, read_test_pairs(exam_folder, exam)
    warnings = list(exam.warnings)
    other = replace(exam, notes=read_notes(notes, exam.rubric, exam_folder, warnings.append), left_out=())
    marks, ratings = within(exam.labels, other), within(exam.ratings, other)
    return replace(other, labels=marks, ratings=ratings, warnings=tuple(warnings)), None


def model_answers(exam: Exam, model: ModelUsed, progress: Callable[[int], None]) -> pl.DataFrame:
    """A draft's answers all need review."""
    answers = Scorer.load(model.folder).predict(exam.notes, exam.rubric, progress)
    copies = [key for group in copy_groups(exam.notes, COPY_OVERLAP) for key in group]
    answers = flagged(answers, dict.fromkeys(copies, COPIED))
    return answers.with_columns(needs_review=True) if model.draft else answers
