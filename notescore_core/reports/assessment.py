"""What `evaluate` reports: which answers and marks may fairly be compared, and the figures for them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from notescore_core.errors import InputError
from notescore_core.exam.decisions import Decisions, with_decisions, within
from notescore_core.exam.exam import PAIR, Exam, own_columns
from notescore_core.exam.reader import read_predictions
from notescore_core.grades.evidence import independent_marks, verdict
from notescore_core.grades.scored import Scored, require_log
from notescore_core.metrics.agreement import agreement
from notescore_core.metrics.bootstrap import FEW_NOTES
from notescore_core.metrics.counts import pair_counts, summarize
from notescore_core.metrics.raters import between_raters
from notescore_core.reports.fairness import Grouping, fairness
from notescore_core.reports.output import OutputFolder

AUDIT = "notescore review EXAM DIR --audit 30"
UNGROUPED = Grouping()


def assess(exam: Exam, predictions: Path, decisions_file: Path | None, by: Grouping = UNGROUPED) -> dict[str, Any]:
    """`predictions` is a folder that `score` wrote, an unedited file in it, or any system's `id,location` file."""
    log = Decisions(decisions_file)
    if predictions.is_dir():
        return _assess_scoring(exam, predictions, log, by)
    if OutputFolder(predictions.parent).wrote(predictions.name):
        return _assess_scoring(exam, predictions.parent, log, by)
    # Marks made on the review page are left out: a copy of our own submission.csv would hold them as answers.
    if exam.labels.is_empty():
        raise InputError(
            "The exam has no file of marks to compare with. To use marks made on the review page, "
            "give the folder that notescore score wrote as PREDICTIONS."
        )
    answers = read_predictions(predictions, exam)
    return _assess_answers(exam, answers, log, by) | {"answers": "file", "model": None, "held_out": None}


def assess_out_of_fold(
    exam: Exam, answers: pl.DataFrame, model: str, decisions_file: Path | None, by: Grouping
) -> dict[str, Any]:
    """The cross-validated answers of a version or an experiment."""
    blind = with_decisions(exam, decisions_file, "blind")
    report = _assess_answers(blind, answers, Decisions(decisions_file), by)
    return report | {"answers": "out_of_fold", "model": model, "held_out": True}


def _assess_answers(exam: Exam, answers: pl.DataFrame, log: Decisions, by: Grouping) -> dict[str, Any]:
    marks, coverage, warnings = _covered(answers, exam.labels)
    report = _figures(answers, marks, exam, by, warnings)
    return report | {"coverage": coverage, "verdict": None, "raters": between_raters(exam, log, answers)}


def _assess_scoring(exam: Exam, folder: Path, log: Decisions, by: Grouping) -> dict[str, Any]:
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
            f"committee. Give its version in place of the folder, or mark other notes with: {AUDIT}"
        )
    cohort = replace(scored.exam, notes=_with_columns_of(exam.notes, scored.exam.notes), grading=exam.grading)
    report = _figures(scored.unaided, marks, cohort, by, warnings, committee=held_out)
    known = None if scored.trained_on is None else held_out
    basis = {"answers": "model", "model": scored.model.name, "held_out": known, "coverage": coverage}
    rated = replace(scored.exam, ratings=within(exam.ratings, scored.exam))
    raters = between_raters(rated, log, scored.unaided, scored.trained_on)
    return report | basis | {"verdict": verdict(scored, independent), "raters": raters}


def _with_columns_of(today: pl.DataFrame, scored: pl.DataFrame) -> pl.DataFrame:
    """A column may have been added or corrected in the exam since its notes were scored."""
    added = {name: pl.lit(None, pl.String) for name in own_columns(today) if name not in scored}
    return scored.with_columns(**added).update(today.select("note_key", *own_columns(today)), on="note_key")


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
    answers: pl.DataFrame, marks: pl.DataFrame, exam: Exam, by: Grouping, warnings: list[str], committee: bool = True
) -> dict[str, Any]:
    counts, groupings = pair_counts(answers, marks), by.of(exam.notes)
    figures = summarize(counts)
    if figures["char_f1"] is None:
        figures["char_precision"] = None  # with no words to match, it could only be 0
    elif unlocated := marks["spans"].null_count():
        warnings.append(f"{unlocated:,} marks say found but not where, so character precision and F1 are understated.")
    if committee and figures["notes"] < FEW_NOTES:
        warnings.append(f"{figures['notes']} notes are few: the intervals are rough, and may be too narrow.")
    if not committee:
        return figures | {"agreement": None, "pass_fail": None, "subgroups": [], "warnings": warnings}
    return figures | {
        "agreement": agreement(counts, exam.rubric),
        **fairness(counts, exam, groupings),
        "warnings": warnings,
    }
