"""Has a trained model, the live grader or both answer for an exam's notes."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from notescore_core.exam.coverage import piecemeal_cases
from notescore_core.exam.decisions import Decisions, now, within
from notescore_core.exam.exam import PAIR, Exam
from notescore_core.exam.home import Home
from notescore_core.exam.near_copies import copy_groups
from notescore_core.exam.reader import read_notes, read_test_pairs
from notescore_core.grades.scored import LIVE, TITLE, ModelUsed, Scored
from notescore_core.scoring.note_flags import COPIED, flagged
from notescore_core.scoring.scorer import Scorer

if TYPE_CHECKING:
    from notescore_core.scoring.live.grader import LiveGrader

COPY_OVERLAP = 0.7  # of two notes' word trigrams, stock phrases aside


def notes_to_score(exam: Exam, exam_folder: Path, notes: Path | None) -> tuple[Exam, pl.DataFrame | None]:
    """The exam, or its rubric with other `notes`; and the pairs of its test file, which apply only to its own."""
    if notes is None:
        return exam, read_test_pairs(exam_folder, exam)
    warnings = list(exam.warnings)
    other = replace(exam, notes=read_notes(notes, exam.rubric, exam_folder, warnings.append), left_out=())
    marks, ratings = within(exam.labels, other), within(exam.ratings, other)
    return replace(other, labels=marks, ratings=ratings, warnings=tuple(warnings)), None


def model_answers(exam: Exam, model: ModelUsed, progress: Callable[[int], None] | None = None) -> pl.DataFrame:
    """For the items that it knows. A draft's answers all need review."""
    scorer = Scorer.load(model.folder)
    rubric = exam.rubric
    if scorer.card.head == "checklist":
        rubric = rubric.filter(pl.col("feature_key").is_in([feature.key for feature in scorer.card.features]))
    notes = exam.notes.join(rubric, on="case_num", how="semi", maintain_order="left")
    answers = _copies_flagged(scorer.predict(notes, rubric, progress), exam)
    return answers.with_columns(needs_review=True) if model.draft else answers


def live_grader_adds(exam: Exam, model: ModelUsed, log: Decisions) -> bool:
    """Whether the exam has marks that the model did not train on, or too few whole notes for it to stand alone.

    Marks from the review or audit of a model's grades don't count: it would never end, if it moved the other answers.
    """
    reviews = log.on(exam).filter(pl.col("model") != LIVE.name)
    marks = exam.labels.join(reviews, on=PAIR, how="anti")
    written = exam.notes.filter(pl.col("pn_history").str.contains(r"\S"))
    marks = marks.join(written, on="note_key", how="semi")  # no model trains on a blank note
    return not model.has_learned(marks) or bool(piecemeal_cases(replace(exam, labels=marks)))


def with_teachers(cohort: Exam, own: Exam) -> Exam:
    """Other notes, followed by the exam's own marked ones, from which the live grader learns."""
    teachers = own.notes.join(own.labels, on="note_key", how="semi").join(cohort.notes, on="note_key", how="anti")
    notes = pl.concat([cohort.notes, teachers], how="diagonal")
    return replace(cohort, notes=notes, labels=pl.concat([cohort.labels, own.labels]).unique(PAIR, keep="first"))


def live_grader(
    exam: Exam,
    home: Home | None,
    model: ModelUsed = LIVE,
    answers: pl.DataFrame | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> "LiveGrader":
    """With the model's evidence, if there is a model. Its `answers` are worked out unless they are given."""
    from notescore_core.scoring.live.grader import LiveGrader, Trained  # a trained model alone starts sooner without

    if model == LIVE:
        return LiveGrader(exam, home, progress)
    seen = model.trained_on()
    answers = model_answers(exam, model) if answers is None else answers
    return LiveGrader(exam, home, progress, Trained(answers, exam.labels if seen is None else seen))


def live_scored(grader: "LiveGrader", cohort: Exam, model: ModelUsed = LIVE, title: str = TITLE) -> Scored:
    """The grader's answers on the notes of `cohort`, whose marks are those of the exam's files."""
    from notescore_core.scoring.live.stopping import standing

    figures = standing(grader, cohort.notes["note_key"])
    answers = grader.answers(figures.enough).join(cohort.notes, on="note_key", how="semi", maintain_order="left")
    if model.draft and not figures.enough:
        answers = answers.with_columns(pl.col("needs_review") | (pl.col("decided_by") == "model"))
    alone = grader.trained.answers if grader.trained else None
    scored = Scored(cohort, _copies_flagged(answers, cohort), model, now(), model.trained_on(), title=title)
    return replace(scored, standing=figures._asdict(), model_alone=alone)


def _copies_flagged(answers: pl.DataFrame, exam: Exam) -> pl.DataFrame:
    copies = [key for group in copy_groups(exam.notes, COPY_OVERLAP) for key in group]
    return flagged(answers, dict.fromkeys(copies, COPIED))
