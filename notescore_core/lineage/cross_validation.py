"""Cross-validated figures from out-of-fold scores. Nothing that decides a fold is fitted on that fold."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import polars as pl

from notescore_core.exam.exam import PAIR, Exam
from notescore_core.exam.sections import within_sections
from notescore_core.metrics.bootstrap import gain_interval, interval
from notescore_core.metrics.breakdown import by_case, by_feature, reliability
from notescore_core.metrics.counts import pair_counts, summarize
from notescore_core.metrics.keywords import keyword_predictions
from notescore_core.scoring.calibration import Calibration, fit_calibration
from notescore_core.scoring.checks import expected_from, judged
from notescore_core.statements.expectation import Expectation

FORMAT = 1


@dataclass(frozen=True)
class CrossValidation:
    report: dict[str, Any]
    predictions: pl.DataFrame  # of the final stage, with each note's `fold`
    calibration: Calibration  # of the final stage, fitted on all folds: the one to release
    expected: dict[int, dict[str, Expectation]]  # for each fold, from the other folds' marks


def cross_validate(
    exam: Exam, folds: pl.DataFrame, stages: dict[str, pl.DataFrame], threshold: float | None
) -> CrossValidation:
    """`stages` holds each stage's out-of-fold scores, in training order. A `threshold` of None is fitted."""
    folds = folds.filter(pl.col("fold") >= 0).join(exam.notes, on="note_key", how="semi").select("note_key", "fold")
    labels = exam.independent_labels.join(folds, on="note_key", how="semi")
    stages = {name: within_sections(scores, exam.notes, exam.rubric) for name, scores in stages.items()}
    expected = {fold: expected_from(exam, marks) for fold, marks in _marks_of_other_folds(labels, folds).items()}
    predictions = {
        name: _decide_by_fold(exam, scores, labels, folds, expected, threshold) for name, scores in stages.items()
    }
    counts = {name: pair_counts(decided, labels) for name, decided in predictions.items()}
    keywords = pair_counts(keywords_by_fold(exam, folds), labels)

    # A recipe that fixes its threshold is a published one, and is released as published.
    final = _best_stage(counts) if threshold is None else list(stages)[-1]
    calibration = fit_calibration(stages[final], labels, threshold)
    table = {"keywords": keywords, **counts}
    gains = {name: _gain(table[name], table[before], before) for before, name in pairwise(table)}
    report = {
        "format": FORMAT,
        "final": final,
        "stages": {name: {**_figures(counts[name]), "gain": gains[name]} for name in counts},
        "keywords": _figures(keywords),
        "threshold": calibration.threshold,
        "folds": [
            {"fold": fold, **summarize(counts[final].join(notes, on="note_key", how="semi"))}
            for (fold,), notes in folds.sort("fold").group_by("fold", maintain_order=True)
        ],
        "cases": by_case(counts[final], keywords, exam.rubric),
        "features": by_feature(counts[final], exam.rubric),
        "calibration": reliability(counts[final].join(predictions[final], on=PAIR)),
        "left_out": {
            "review_labels": exam.labels.filter(source="review").height,
            "notes": exam.independent_labels["note_key"].n_unique() - labels["note_key"].n_unique(),
        },
    }
    return CrossValidation(report, predictions[final], calibration, expected)


def keywords_by_fold(exam: Exam, folds: pl.DataFrame) -> pl.DataFrame:
    """The keyword matcher on the model's terms: for each fold, it may learn phrases from the other folds."""
    predictions = [keyword_predictions(exam.notes.clear(), exam.rubric)]
    for held_out in folds.partition_by("fold"):
        others = folds.join(held_out, on="note_key", how="anti")
        examples = replace(exam, labels=exam.independent_labels.join(others, on="note_key", how="semi"))
        notes = exam.notes.join(held_out, on="note_key", how="semi")
        predictions.append(keyword_predictions(notes, exam.rubric, examples))
    return pl.concat(predictions)


def _marks_of_other_folds(labels: pl.DataFrame, folds: pl.DataFrame) -> dict[int, pl.DataFrame]:
    return {fold: labels.join(folds.filter(fold=fold), on="note_key", how="anti") for fold in folds["fold"].unique()}


def _decide_by_fold(
    exam: Exam,
    scores: pl.DataFrame,
    labels: pl.DataFrame,
    folds: pl.DataFrame,
    expected: dict[int, dict[str, Expectation]],
    threshold: float | None,
) -> pl.DataFrame:
    decided = [judged(scores.clear(), exam.notes, exam.rubric, Calibration(), {})]
    for fold, marks in _marks_of_other_folds(labels, folds).items():
        own = scores.join(folds.filter(fold=fold), on="note_key", how="semi")
        decided.append(judged(own, exam.notes, exam.rubric, fit_calibration(scores, marks, threshold), expected[fold]))
    return pl.concat(decided).join(folds, on="note_key").sort(PAIR)


def _best_stage(counts: dict[str, pl.DataFrame]) -> str:
    """The last stage, unless an earlier one is better by more than chance."""
    *earlier, last = counts
    better = [name for name in earlier if (gain := gain_interval(counts[name], counts[last])) and gain[0] > 0]
    return max(better, key=lambda name: summarize(counts[name])["char_f1"], default=last)


def _figures(counts: pl.DataFrame) -> dict[str, Any]:
    return {**summarize(counts), "interval": interval(counts)}


def _gain(counts: pl.DataFrame, baseline: pl.DataFrame, baseline_name: str) -> dict[str, Any]:
    f1, baseline_f1 = summarize(counts)["char_f1"], summarize(baseline)["char_f1"]
    gain = None if f1 is None else f1 - baseline_f1
    return {"over": baseline_name, "char_f1": gain, "interval": gain_interval(counts, baseline)}
