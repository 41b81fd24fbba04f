"""What `evaluate` reports: which answers and marks may fairly be compared, and the figures for them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from notescore_core.errors import InputError
from notescore_core.exam.decisions import Decisions, within
from notescore_core.exam.exam import PAIR, Exam
from notescore_core.exam.reader import read_predictions
from notescore_core.grades.evidence import independent_marks, verdict
from notescore_core.grades.scored import Scored, require_log
from notescore_core.metrics.agreement import agreement
from notescore_core.metrics.bootstrap import FEW_NOTES
from notescore_core.metrics.counts import pair_counts, summarize
from notescore_core.metrics.raters import between_raters
from notescore_core.reports.output import OutputFolder

AUDIT = "notescore review EXAM DIR --audit 30"


def assess(exam: Exam, predictions: Path, decisions_file: Path | None) -> dict[str, Any]:
    """`predictions` is a folder that `score` wrote, an unedited file in it, or any system's `id,location` file."""
    log = Decisions(decisions_file)
    if predictions.is_dir():
        return _assess_scoring(exam, predictions, log)
    if OutputFolder(predictions.parent).wrote(predictions.name):
        return _assess_scoring(exam, predictions.parent, log)
    # Marks made on the review page are left out: a copy of our own submission.csv would hold them as answers.
    if exam.labels.is_empty():
        raise InputError(
            "The exam has no file of marks to compare with. To use marks made on the review page, "
            "give the folder that notescore score wrote as PREDICTIONS."
        )
    answers = read_predictions(predictions, exam)
    marks, coverage, warnings = _covered(answers, exam.labels)
    report = _figures(answers, marks, exam.rubric, warnings)
    basis = {"answers": "file", "model": None, "held_out": None, "coverage": coverage}
    return report | basis | {"verdict": None, "raters": between_raters(exam, log, answers)}


def _assess_scoring(exam: Exam, folder: Path, log: Decisions) -> dict[str, Any]:
    """The model's answers from before any override, against marks that were made without seeing them."""
    scored = Scored.load(folder)
    scored.check_belongs_to(exam, folder)
    require_log(log, folder)
    independent = independent_marks(scored, exam, log)
    if independent.is_empty():
        raise InputError(f"No note has been marked without seeing the model's answers. Mark some with: {AUDIT}")
    trained_on = independent.clear() if scored.trained_on is None else scored.trained_on
    unseen = independent.join(trained_on, on="note_key", how="anti")
    held_out = not unseen.join(scored.answers, on=PAIR, how="semi").is_empty()
    marks, coverage, warnings = _covered(scored.unaided, unseen if held_out else independent)
    coverage["trained_on_notes"] = independent.join(trained_on, on="note_key", how="semi")["note_key"].n_unique()
    if scored.trained_on is None:
        warnings.append("The model does not record what it trained on. If it was these notes, the figures flatter it.")
    if not held_out:
        warnings.append(
            "The model trained on every one of these notes, so the figures flatter it and there are none for a "
            f"committee. Read the cross-validation report, or mark other notes with: {AUDIT}"
        )
    report = _figures(scored.unaided, marks, scored.exam.rubric, warnings, committee=held_out)
    known = None if scored.trained_on is None else held_out
    basis = {"answers": "model", "model": scored.model.name, "held_out": known, "coverage": coverage}
    rated = replace(scored.exam, ratings=within(exam.ratings, scored.exam))
    raters = between_raters(rated, log, scored.unaided, scored.trained_on)
    return report | basis | {"verdict": verdict(scored, independent), "raters": raters}


def _covered(answers: pl.DataFrame, labels: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, Any], list[str]]:
    """The marks of the notes that have answers, as in a test split, and a plain account of what is missing."""
    marks = labels.join(answers, on="note_key", how="semi")
    if marks.is_empty():
        raise InputError(
            f"None of the predicted notes has been marked. Predict marked notes, or mark some with: {AUDIT}"
        )
    marked, covered = labels["note_key"].n_unique(), marks["note_key"].n_unique()
    missing = marks.join(answers, on=PAIR, how="anti").height
    coverage: dict[str, Any] = {"marked_notes": marked, "predicted_notes": covered, "missing_pairs": missing}
    warnings = []
    if covered < marked:
        overall = coverage["all_marked_notes"] = summarize(pair_counts(answers, labels))
        stated = ", ".join(
            f"{name} {overall[name]:.3f}" for name in ("char_f1", "found_f1") if overall[name] is not None
        )
        warnings.append(
            f"Only {covered:,} of {marked:,} marked notes have predictions, and the figures are for those. "
            f"With the rest counted as not found: {stated or 'undefined'}."
        )
    if missing:
        warnings.append(f"{missing:,} marked items of the predicted notes have no row, and count as not found.")
    return marks, coverage, warnings


def _figures(
    answers: pl.DataFrame, marks: pl.DataFrame, rubric: pl.DataFrame, warnings: list[str], committee: bool = True
) -> dict[str, Any]:
    counts = pair_counts(answers, marks)
    figures = summarize(counts)
    if figures["char_f1"] is None:
        figures["char_precision"] = None  # with no words to match, it could only be 0
    elif unlocated := marks["spans"].null_count():
        warnings.append(f"{unlocated:,} marks say found but not where, so character precision and F1 are understated.")
    if committee and figures["notes"] < FEW_NOTES:
        warnings.append(f"{figures['notes']} notes are few: the intervals are rough, and may be too narrow.")
    return {**figures, "agreement": agreement(counts, rubric) if committee else None, "warnings": warnings}
