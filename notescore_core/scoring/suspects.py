"""Which marks are likeliest to be wrong, in the opinion of two graders that have not seen them."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from notescore_core.errors import NoEncoderError
from notescore_core.exam.decisions import within
from notescore_core.exam.exam import PAIR, Exam
from notescore_core.exam.home import Home
from notescore_core.scoring.calibration import Calibration
from notescore_core.scoring.checks import checked, expected_from
from notescore_core.scoring.live.embeddings import Progress

CONFLICT = 2.0  # log-odds against a mark whose own words seem to deny the item, or to say it of someone else
SUREST = 1e-6


def measured_marks(exam: Exam, out_of_fold: pl.DataFrame) -> pl.DataFrame:
    return within(exam.independent_labels, exam).join(out_of_fold, on=PAIR, how="semi").sort(PAIR)


def suspect_marks(
    exam: Exam, out_of_fold: pl.DataFrame, home: Home, warn: Callable[[str], object], progress: Progress | None = None
) -> pl.DataFrame:
    """The pairs whose mark the model contradicts, by falling `suspicion`: the log-odds of the other answer.

    The model is often sure and wrong about rare words, which the live grader knows, so their evidence is joined.
    No review is read, so the order stays as it is while raters work through it.
    """
    marks = measured_marks(exam, out_of_fold)
    disputed = marks.join(out_of_fold.select(*PAIR, "confidence", model="found"), on=PAIR, maintain_order="left")
    disputed = disputed.filter(pl.col("found") != pl.col("model"))
    try:
        if disputed.height:
            disputed = disputed.update(_against(exam, marks, out_of_fold, home, progress), on=PAIR)
    except NoEncoderError as error:
        warn(f"{error} Until then, marks are ranked by the model alone, which finds fewer wrong ones.")
    conflicts = checked(disputed, exam.notes, expected_from(exam, marks), Calibration())["reason"].is_not_null()
    sure = pl.col("confidence").clip(SUREST, 1 - SUREST)
    suspects = disputed.select(*PAIR, suspicion=(sure / (1 - sure)).log() + CONFLICT * conflicts)
    return suspects.sort("suspicion", *PAIR, descending=True)


def _against(
    exam: Exam, marks: pl.DataFrame, out_of_fold: pl.DataFrame, home: Home, progress: Progress | None
) -> pl.DataFrame:
    """Each mark's `confidence` in the other answer. The live grader's answer for a pair leaves its own mark out."""
    from notescore_core.scoring.live.grader import LiveGrader, Trained  # slow to import

    marked = replace(exam, notes=exam.notes.join(marks, on="note_key", how="semi"), labels=marks)
    grader = LiveGrader(marked, home, progress, Trained(out_of_fold, seen=marks.clear()), whole=False)
    chances = grader.pairs.with_columns(chance=grader.chance).join(marks, on=PAIR)
    return chances.select(*PAIR, confidence=pl.when("found").then(1 - pl.col("chance")).otherwise("chance"))
