"""Classical item analysis: how the rubric's items behaved in this cohort."""

import numpy as np
import polars as pl

from notescore_core.exam.points import TOTAL, most_points, with_points

ITEM_FIGURES = pl.Schema({"feature_key": pl.String, "difficulty": pl.Float64, "discrimination": pl.Float64})
CASE_FIGURES = pl.Schema(
    {
        "case_num": pl.String,
        "notes": pl.Int64,
        "max_points": pl.Float64,
        "mean": pl.Float64,
        "standard_deviation": pl.Float64,
        "alpha": pl.Float64,
    }
)
NO_SPREAD = 1e-12  # sums of fractional points differ by rounding alone


def item_analysis(found: pl.DataFrame, rubric: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """ITEM_FIGURES and CASE_FIGURES, from `note_key, feature_key, found` for every pair of the notes."""
    items, cases = [], []
    most = dict(most_points(rubric).iter_rows())
    for (case,), features in rubric.group_by("case_num", maintain_order=True):
        places = features.select("feature_key").with_row_index("place")
        pairs = with_points(found.join(places, on="feature_key").sort("note_key", "place"), rubric)
        if pairs.is_empty():
            continue
        present, points = (pairs[name].to_numpy().reshape(-1, features.height) for name in ("found", "points"))
        for key, item, item_points in zip(features["feature_key"], present.T, points.T, strict=True):
            items.append((key, item.mean(), correlation(item, points.sum(axis=1) - item_points)))
        totals = pairs.group_by("note_key", maintain_order=True).agg(TOTAL)["points"]
        cases.append((case, len(totals), most[case], totals.mean(), totals.std(), cronbach_alpha(points)))
    return pl.DataFrame(items, ITEM_FIGURES, orient="row"), pl.DataFrame(cases, CASE_FIGURES, orient="row")


def cronbach_alpha(points: np.ndarray) -> float | None:
    """Of a students x items table."""
    students, items = points.shape
    if students < 2 or items < 2 or (spread := points.sum(axis=1).var()) < NO_SPREAD:
        return None
    return float(items / (items - 1) * (1 - points.var(axis=0).sum() / spread))


def correlation(first: np.ndarray, second: np.ndarray) -> float | None:
    if len(first) < 2 or min(first.var(), second.var()) < NO_SPREAD:
        return None
    return float(np.corrcoef(first, second)[0, 1])
