"""Whether a cohort's answers leave what a model was measured on.

A model is measured by its folds' answers on the marked notes. The released model has learned more than they had, so it
is expected to be surer, and to have put some of their errors right. Neither is drift.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import sqrt
from pathlib import Path
from statistics import NormalDist

import polars as pl

from notescore_core.exam.exam import PAIR, Exam
from notescore_core.parquet import read_table

MEASURED_FILE = "measured.parquet"
FALSE_ALARMS = 0.01  # the chance that cohorts like the marked notes raise any
MIN_NOTES = 10  # of a case, among the marked notes and in a cohort
# A smaller change is no drift, however certain: no two classes are quite alike.
LEAST_FOR_A_CASE, LEAST_FOR_AN_ITEM, LEAST_CONFIDENCE = 0.05, 0.15, 0.02
SHOWN = 5
ADVICE = (
    "Check that they are whole and of the right case. If so, score them into a folder DIR, and measure the model on "
    "them: notescore review EXAM DIR --audit 30"
)

_FIGURES = "found", "confidence"


@dataclass(frozen=True)
class _Change:
    finding: str
    excess: float  # how far the cohort is outside what was measured; negative inside
    least: float
    standard_error: float


def measure(exam: Exam, out_of_fold: pl.DataFrame) -> pl.DataFrame:
    """What `drift` compares with: a row for each item, which holds nothing of any one note.

    A model that makes only some of the folds' errors finds an item in a share of notes between `low` and `high`.
    """
    pairs = out_of_fold.join(exam.independent_labels.select(*PAIR, marked="found"), on=PAIR, how="left")
    found, marked = pl.col("found"), pl.coalesce("marked", "found")
    bounds = pairs.group_by("feature_key").agg(low=(found & marked).mean(), high=(found | marked).mean())
    return _by_item(out_of_fold, exam.rubric).join(bounds, on="feature_key").drop("case_num", "feature_num")


def measured_in(model: Path) -> pl.DataFrame | None:
    """None for a model from before it was kept."""
    return read_table(model / MEASURED_FILE) if (model / MEASURED_FILE).exists() else None


def drift(measured: pl.DataFrame, cohorts: Sequence[pl.DataFrame], rubric: pl.DataFrame) -> list[str]:
    """Findings about the first of the cohorts that has drifted. Each is the model's own answers on some notes."""
    changes = [list(_changes(measured, answers, rubric)) for answers in cohorts]
    for tests in filter(None, changes):
        limit = -NormalDist().inv_cdf(FALSE_ALARMS / 2 / sum(map(len, changes)))  # Bonferroni's correction
        if findings := [each.finding for each in tests if each.excess > max(each.least, limit * each.standard_error)]:
            more = len(findings) - SHOWN
            return findings[:SHOWN] + [f"There are {more} more such changes."] * (more > 0)
    return []


def _by_item(answers: pl.DataFrame, rubric: pl.DataFrame) -> pl.DataFrame:
    """Each item's means, and the variance of a note's means in its case: a note's items rise and fall together."""
    items = rubric.select("feature_key", "feature_num", "case_num")
    pairs = items.join(answers.select(*PAIR, *_FIGURES).unique(PAIR), on="feature_key", maintain_order="left")
    notes = pairs.group_by("case_num", "note_key").agg(pl.mean(*_FIGURES))
    cases = notes.group_by("case_num").agg(pl.col(*_FIGURES).var().name.suffix("_variance"))
    means = pairs.group_by(items.columns, maintain_order=True).agg(pl.mean(*_FIGURES), notes=pl.len())
    return means.join(cases, on="case_num", maintain_order="left").filter(pl.col("notes") >= MIN_NOTES)


def _changes(measured: pl.DataFrame, answers: pl.DataFrame, rubric: pl.DataFrame) -> Iterator[_Change]:
    """Whole cases come first, since one that has changed explains its items."""
    items = _by_item(answers.join(measured, on="feature_key", how="semi"), rubric)
    items = items.join(measured, on="feature_key", suffix="_then", maintain_order="left")
    items = items.with_columns(luck=1 / pl.col("notes") + 1 / pl.col("notes_then"))  # both are only samples
    for case in items.group_by("case_num", maintain_order=True).agg(pl.selectors.numeric().mean()).to_dicts():
        where = f"In {case['notes']:,.0f} notes of case {case['case_num']}"
        now, then = case["found"], case["found_then"]
        yield _Change(
            f"{where}, {now:.0%} of the items are found, against {then:.0%} in the marked notes.",
            max(case["low"] - now, now - case["high"]),
            LEAST_FOR_A_CASE,
            _standard_error(case, "found"),
        )
        now, then = case["confidence"], case["confidence_then"]
        yield _Change(
            f"{where}, mean confidence is {now:.2f}, against {then:.2f} in the marked notes.",
            then - now,
            LEAST_CONFIDENCE,
            _standard_error(case, "confidence"),
        )
    for item in items.to_dicts():
        now, bound = item["found"], min(max(item["found"], item["low"]), item["high"])
        pooled = (now * item["notes"] + bound * item["notes_then"]) / (item["notes"] + item["notes_then"])
        yield _Change(
            f"Item {item['feature_num']} of case {item['case_num']} is found in {now:.0%} of {item['notes']:,} notes, "
            f"against {item['found_then']:.0%} of the marked notes.",
            abs(now - bound) - item["luck"] / 2,  # the continuity correction, without which rare items cry wolf
            LEAST_FOR_AN_ITEM,
            sqrt(pooled * (1 - pooled) * item["luck"]),
        )


def _standard_error(case: dict[str, float], figure: str) -> float:
    """By the pooled variance, so that a cohort can't hide a change by being erratic too."""
    squares = case[f"{figure}_variance"] * case["notes"] + case[f"{figure}_variance_then"] * case["notes_then"]
    return sqrt(squares / (case["notes"] + case["notes_then"]) * case["luck"])
