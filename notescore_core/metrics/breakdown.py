"""Where a model is strong and weak, and whether its confidence can be believed. All from rows of `pair_counts`."""

import math
from typing import Any

import polars as pl

from notescore_core.exam.points import note_totals
from notescore_core.metrics.bootstrap import interval
from notescore_core.metrics.counts import summarize

CONFIDENCE_EDGES = (0.6, 0.7, 0.8, 0.9, 0.95, 0.99)  # closer together where most decisions lie


def split_by_case(counts: pl.DataFrame, rubric: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Every case of the rubric, in its order, whether it has marks or not."""
    return {
        case: counts.join(features, on="feature_key", how="semi")
        for (case,), features in rubric.group_by("case_num", maintain_order=True)
    }


def by_case(counts: pl.DataFrame, keywords: pl.DataFrame, rubric: pl.DataFrame) -> list[dict[str, Any]]:
    keywords_f1 = {case: summarize(rows)["char_f1"] for case, rows in split_by_case(keywords, rubric).items()}
    return [
        {"case_num": case, **summarize(rows), "interval": interval(rows), "keywords_char_f1": keywords_f1[case]}
        for case, rows in split_by_case(counts, rubric).items()
    ]


def by_feature(counts: pl.DataFrame, rubric: pl.DataFrame) -> list[dict[str, Any]]:
    rows = counts.partition_by("feature_key", as_dict=True)
    costs = _points_cost(counts, rubric).rows_by_key("feature_key", named=True, unique=True)
    free = {"points_given": 0.0, "points_withheld": 0.0}
    return [
        {**feature, **summarize(rows.get((key := feature["feature_key"],), counts.clear())), **costs.get(key, free)}
        for feature in rubric.select("feature_key", "feature_num", "case_num").iter_rows(named=True)
    ]


def _points_cost(counts: pl.DataFrame, rubric: pl.DataFrame) -> pl.DataFrame:
    """By item: how far its wrong decisions alone move the totals of 100 marked notes, under the rubric's rules."""
    wrong = counts.filter(pl.col("gold") != pl.col("predicted")).select("note_key", item="feature_key")
    pairs = wrong.with_row_index("error").join(counts, on="note_key").with_columns(note_key=pl.col("error"))
    flipped = pl.col("gold") ^ (pl.col("feature_key") == pl.col("item"))
    right, off = (note_totals(pairs.with_columns(found=each), rubric)["points"] for each in ("gold", flipped))
    errors = pairs.unique("error", maintain_order=True).select(feature_key="item", moved=off - right)
    moved = 100 * pl.col("moved") / pl.col("len")
    return (
        errors.join(counts.group_by("feature_key").len(), on="feature_key")
        .group_by("feature_key")
        .agg(points_given=moved.clip(0).sum(), points_withheld=(-moved).clip(0).sum())
    )


def reliability(counts: pl.DataFrame) -> dict[str, Any]:
    """How often decisions were right, against the `confidence` that they were given."""
    decisions = counts.sort("confidence", "note_key", "feature_key").select(
        "confidence", right=pl.col("gold") == pl.col("predicted")
    )
    bins = (
        decisions.group_by(bin=pl.sum_horizontal(pl.col("confidence") >= edge for edge in CONFIDENCE_EDGES))
        .agg(pairs=pl.len(), confidence=pl.mean("confidence"), accuracy=pl.mean("right"))
        .sort("bin")
        .drop("bin")
        .to_dicts()
    )
    wrong = ~decisions["right"]
    gap = sum(row["pairs"] * abs(row["confidence"] - row["accuracy"]) for row in bins)
    caught = wrong.head(math.ceil(len(wrong) / 10)).sum()
    return {
        "bins": bins,
        "expected_error": gap / len(wrong) if bins else None,
        "errors": int(wrong.sum()),
        "errors_in_least_sure_tenth": int(caught) / int(wrong.sum()) if wrong.any() else None,
    }
