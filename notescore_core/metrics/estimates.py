"""Figures that follow from sums over notes, each with a 95% interval."""

from collections.abc import Callable

import numpy as np

from notescore_core.metrics.bootstrap import bounds, resampled_sums

FEWEST_NOTES = 5  # for an interval by resampling
Figures = dict[str, np.ndarray]
Estimate = dict[str, float | None]  # value, low and high; None where the marks leave it undefined


def resampled(rows: np.ndarray, figures: Callable[[np.ndarray], Figures]) -> dict[str, Estimate]:
    """`figures` of the sum of the rows, one a note, with intervals from drawing notes again."""
    rows = rows.astype(float)
    sums = resampled_sums(rows) if len(rows) >= FEWEST_NOTES else rows[:0]
    return estimates(figures(rows.sum(axis=0)), figures(sums))


def estimates(values: Figures, draws: Figures) -> dict[str, Estimate]:
    return {name: _estimate(float(value), draws[name]) for name, value in values.items()}


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 1e-9, whole, np.nan)


def _estimate(value: float, draws: np.ndarray) -> Estimate:
    if not np.isfinite(value):
        return {"value": None, "low": None, "high": None}
    if not len(defined := draws[np.isfinite(draws)]):
        return {"value": value, "low": None, "high": None}
    low, high = bounds(defined)
    return {"value": value, "low": min(low, value), "high": max(high, value)}
