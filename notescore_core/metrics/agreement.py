"""How closely a system agrees with faculty, item by item and on totals, with 95% intervals."""

from typing import Any

import numpy as np
import polars as pl

from notescore_core.exam.points import note_totals
from notescore_core.metrics.bootstrap import DRAWS
from notescore_core.metrics.estimates import Estimate, Figures, estimates, ratio, resampled

_gold, _predicted = pl.col("gold"), pl.col("predicted")
# The 2 x 2 table of some rows of `pair_counts`.
CELLS = {
    "both": (_gold & _predicted).sum(),
    "faculty_only": (_gold & ~_predicted).sum(),
    "model_only": (~_gold & _predicted).sum(),
    "neither": (~_gold & ~_predicted).sum(),
}


def agreement(counts: pl.DataFrame, rubric: pl.DataFrame) -> dict[str, Any]:
    """From the rows of `pair_counts`. Totals are of the notes that have a mark on every item."""
    notes = by_note(counts, rubric)
    whole = notes.filter("whole")
    named = rubric.select("feature_key", "feature_num", "case_num", "feature_text")
    items = named.join(counts.group_by("feature_key").agg(**CELLS), on="feature_key", maintain_order="left")
    return {
        "notes": notes.height,
        **resampled(notes[list(CELLS)].to_numpy(), kappa),
        "totals": _totals(whole),
        "cases": [
            {"case_num": case, **_totals(whole.filter(pl.col("case_num") == case))}
            for case in items["case_num"].unique(maintain_order=True)
        ],
        "items": [_item(row) for row in items.drop("feature_key").iter_rows(named=True)],
    }


def by_note(counts: pl.DataFrame, rubric: pl.DataFrame) -> pl.DataFrame:
    """Each note's CELLS, its `faculty` and `model` totals, and whether it is marked `whole`: on every item."""
    sized = rubric.select("feature_key", "case_num", features=pl.len().over("case_num"))
    return (
        counts.join(sized, on="feature_key")
        .group_by("note_key", "case_num")
        .agg(**CELLS, whole=pl.len() == pl.max("features"))
        .join(_points(counts, "gold", rubric).rename({"points": "faculty"}), on="note_key")
        .join(_points(counts, "predicted", rubric).rename({"points": "model"}), on="note_key")
        .sort("note_key")
    )


def moments(faculty: np.ndarray, model: np.ndarray) -> np.ndarray:
    """A row for each pair of totals. `total_figures` takes the sum of any of them."""
    return np.column_stack([np.ones(len(faculty)), faculty, model, faculty**2, model**2, faculty * model])


def _points(counts: pl.DataFrame, found: str, rubric: pl.DataFrame) -> pl.DataFrame:
    return note_totals(counts.rename({found: "found"}), rubric).select("note_key", "points")


def table_figures(cells: dict[str, Any]) -> dict[str, Estimate]:
    """The `kappa` of one table of CELLS, and the share of it in `agreement`."""

    def figures(table: np.ndarray) -> Figures:
        both, _, _, neither = table.T
        return kappa(table) | {"agreement": ratio(both + neither, table.sum(axis=-1))}

    # Resampling ten notes that all agree would give 1 to 1. Jeffreys' posterior for the table stays honestly wide.
    table = np.array([cells[cell] for cell in CELLS], dtype=float)
    return estimates(figures(table), figures(np.random.default_rng(0).dirichlet(table + 0.5, DRAWS)))


def _item(row: dict[str, Any]) -> dict[str, Any]:
    return {**row, "notes": sum(row[cell] for cell in CELLS), "kappa": table_figures(row)["kappa"]}


def _totals(notes: pl.DataFrame) -> dict[str, Any]:
    rows = moments(notes["faculty"].to_numpy(), notes["model"].to_numpy())
    return {"notes": notes.height, **resampled(rows, total_figures)}


def kappa(cells: np.ndarray) -> Figures:
    both, faculty_only, model_only, neither = cells.T
    by_chance = (both + faculty_only) * (faculty_only + neither) + (both + model_only) * (model_only + neither)
    return {"kappa": ratio(2 * (both * neither - faculty_only * model_only), by_chance)}


def total_figures(sums: np.ndarray) -> Figures:
    faculty, model, faculty_squared, model_squared, product = ratio(sums.T[1:], sums.T[0])
    faculty_variance, model_variance = faculty_squared - faculty**2, model_squared - model**2
    covariance, difference = product - faculty * model, model - faculty
    return {
        # Quadratic weighted kappa in closed form, which needs no categories and so suits fractional points too.
        "weighted_kappa": ratio(2 * covariance, faculty_variance + model_variance + difference**2),
        "correlation": ratio(covariance, _deviation(faculty_variance) * _deviation(model_variance)),
        "mean_difference": difference,
    }


def _deviation(variance: np.ndarray) -> np.ndarray:
    return np.sqrt(np.where(variance > 1e-9, variance, 0))
