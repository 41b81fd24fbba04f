"""How closely a system agrees with faculty, item by item and on totals, with 95% intervals."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from notescore_core.exam.points import note_totals
from notescore_core.metrics.bootstrap import DRAWS, bounds, resampled_sums

FEWEST_NOTES = 5  # for an interval by resampling
Figures = dict[str, np.ndarray]


def agreement(counts: pl.DataFrame, rubric: pl.DataFrame) -> dict[str, Any]:
    """From the rows of `pair_counts`. Totals are of the notes that have a mark on every item."""
    sized = rubric.with_columns(features=pl.len().over("case_num"))
    gold, predicted = pl.col("gold"), pl.col("predicted")
    pairs = counts.join(sized, on="feature_key").with_columns(
        both=gold & predicted, faculty_only=gold & ~predicted, model_only=~gold & predicted, neither=~gold & ~predicted
    )
    cells = pl.col("both", "faculty_only", "model_only", "neither").sum()
    notes = (
        pairs.group_by("note_key", "case_num")
        .agg(cells, whole=pl.len() == pl.max("features"))
        .join(_points(counts, "gold", rubric).rename({"points": "faculty"}), on="note_key")
        .join(_points(counts, "predicted", rubric).rename({"points": "model"}), on="note_key")
        .sort("note_key")
    )
    whole = notes.filter("whole")
    named = rubric.select("feature_key", "feature_num", "case_num", "feature_text")
    items = named.join(pairs.group_by("feature_key").agg(cells), on="feature_key", maintain_order="left")
    return {
        "notes": notes.height,
        **_resampled(notes.select("both", "faculty_only", "model_only", "neither").to_numpy(), _kappa),
        "totals": _totals(whole),
        "cases": [
            {"case_num": case, **_totals(whole.filter(pl.col("case_num") == case))}
            for case in items["case_num"].unique(maintain_order=True)
        ],
        "items": [_item(row) for row in items.drop("feature_key").iter_rows(named=True)],
    }


def _points(counts: pl.DataFrame, found: str, rubric: pl.DataFrame) -> pl.DataFrame:
    return note_totals(counts.rename({found: "found"}), rubric).select("note_key", "points")


def _item(row: dict[str, Any]) -> dict[str, Any]:
    # Resampling ten notes that all agree would give 1 to 1. Jeffreys' posterior for the table stays honestly wide.
    table = np.array([row["both"], row["faculty_only"], row["model_only"], row["neither"]], dtype=float)
    draws = np.random.default_rng(0).dirichlet(table + 0.5, DRAWS)
    return {**row, "notes": int(table.sum()), **_estimates(_kappa(table), _kappa(draws))}


def _totals(notes: pl.DataFrame) -> dict[str, Any]:
    faculty, model = notes["faculty"].to_numpy(), notes["model"].to_numpy()
    moments = np.column_stack([np.ones(notes.height), faculty, model, faculty**2, model**2, faculty * model])
    return {"notes": notes.height, **_resampled(moments, _total_figures)}


def _kappa(cells: np.ndarray) -> Figures:
    both, faculty_only, model_only, neither = cells.T
    by_chance = (both + faculty_only) * (faculty_only + neither) + (both + model_only) * (model_only + neither)
    return {"kappa": _ratio(2 * (both * neither - faculty_only * model_only), by_chance)}


def _total_figures(sums: np.ndarray) -> Figures:
    faculty, model, faculty_squared, model_squared, product = _ratio(sums.T[1:], sums.T[0])
    faculty_variance, model_variance = faculty_squared - faculty**2, model_squared - model**2
    covariance, difference = product - faculty * model, model - faculty
    return {
        # Quadratic weighted kappa in closed form, which needs no categories and so suits fractional points too.
        "weighted_kappa": _ratio(2 * covariance, faculty_variance + model_variance + difference**2),
        "correlation": _ratio(covariance, _deviation(faculty_variance) * _deviation(model_variance)),
        "mean_difference": difference,
    }


def _resampled(rows: np.ndarray, figures: Callable[[np.ndarray], Figures]) -> dict[str, Any]:
    """`figures` of the sum of the rows, one a note, with intervals from drawing notes again."""
    rows = rows.astype(float)
    sums = resampled_sums(rows) if len(rows) >= FEWEST_NOTES else rows[:0]
    return _estimates(figures(rows.sum(axis=0)), figures(sums))


def _estimates(values: Figures, draws: Figures) -> dict[str, Any]:
    """Each figure as value, low and high; None where the marks leave it undefined."""
    estimates = {}
    for name, value in values.items():
        estimate: dict[str, float | None] = dict.fromkeys(("value", "low", "high"))
        if np.isfinite(value):
            estimate["value"] = float(value)
            if len(defined := draws[name][np.isfinite(draws[name])]):
                low, high = bounds(defined)
                estimate |= {"low": min(low, float(value)), "high": max(high, float(value))}
        estimates[name] = estimate
    return estimates


def _deviation(variance: np.ndarray) -> np.ndarray:
    return np.sqrt(np.where(variance > 1e-9, variance, 0))


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 1e-9, whole, np.nan)
