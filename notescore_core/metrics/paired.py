"""The difference between two models on the same marks. Both are resampled together, so a hard note cancels out."""

from typing import Any

import numpy as np
import polars as pl

from notescore_core.exam.exam import PAIR
from notescore_core.exam.points import with_points
from notescore_core.metrics.agreement import CELLS, by_note, kappa
from notescore_core.metrics.counts import pair_counts
from notescore_core.metrics.estimates import Figures, ratio, resampled

FIGURES = "char_f1", "kappa", "points_off"
_CHARACTERS = {"tp": pl.sum("tp"), "fp": pl.sum("fp"), "fn": pl.sum("fn")}
_TALLY = [*_CHARACTERS, *CELLS, "points_off", "notes"]
_DIFFERENCES = {
    "notes": pl.Int64(),
    "figure": pl.String(),
    **dict.fromkeys(("a", "b", "difference", "low", "high"), pl.Float64()),
}


def paired_counts(a: pl.DataFrame, b: pl.DataFrame, marks: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The `pair_counts` of two sets of predictions, on the marks that both have an answer for."""
    shared = marks.join(a, on=PAIR, how="semi").join(b, on=PAIR, how="semi").sort(PAIR)
    return pair_counts(a, shared), pair_counts(b, shared)


def differences(a: pl.DataFrame, b: pl.DataFrame, rubric: pl.DataFrame) -> tuple[pl.DataFrame, ...]:
    """From `paired_counts`, three tables: overall, by case and by item. Each has a row for each of FIGURES."""
    notes = [_note_tallies(counts, rubric) for counts in (a, b)]
    pairs = [_pair_tallies(counts, rubric) for counts in (a, b)]
    return (
        pl.DataFrame(_difference(*notes), _DIFFERENCES),
        _by(rubric.select("case_num").unique(maintain_order=True), *notes),
        _by(rubric.select("feature_key", "case_num", "feature_num", "feature_text"), *pairs).drop("feature_key"),
    )


def _note_tallies(counts: pl.DataFrame, rubric: pl.DataFrame) -> pl.DataFrame:
    characters = counts.group_by("note_key").agg(**_CHARACTERS)
    notes = by_note(counts, rubric).join(characters, on="note_key", maintain_order="left")
    return notes.with_columns(points_off=(pl.col("model") - pl.col("faculty")).abs(), notes=1)


def _pair_tallies(counts: pl.DataFrame, rubric: pl.DataFrame) -> pl.DataFrame:
    faculty, model = (with_points(counts.rename({side: "found"}), rubric)["points"] for side in ("gold", "predicted"))
    pairs = counts.with_columns(points_off=(model - faculty).abs()).group_by(PAIR, maintain_order=True)
    return pairs.agg(pl.sum("points_off"), **_CHARACTERS, **CELLS, notes=pl.len())


def _by(groups: pl.DataFrame, a: pl.DataFrame, b: pl.DataFrame) -> pl.DataFrame:
    """The rows of `groups` that have marks, with their differences. Its first column is the key."""
    key = groups.columns[0]
    of_a, of_b = (tallies.partition_by(key, as_dict=True) for tallies in (a, b))
    rows = [{key: group[0], **row} for group in of_a for row in _difference(of_a[group], of_b[group])]
    return groups.join(pl.DataFrame(rows, {key: pl.String(), **_DIFFERENCES}), on=key, maintain_order="left_right")


def _difference(a: pl.DataFrame, b: pl.DataFrame) -> list[dict[str, Any]]:
    tallies = np.stack([a[_TALLY].to_numpy(), b[_TALLY].to_numpy()], axis=1).astype(float)  # note, side, tally
    sides = _figures(tallies.sum(axis=0))
    gaps = resampled(tallies, lambda sums: {name: both[1] - both[0] for name, both in _figures(sums).items()})
    return [
        {"notes": a.height, "figure": name, "difference": gap["value"], "low": gap["low"], "high": gap["high"]}
        | {side: value if np.isfinite(value) else None for side, value in zip("ab", sides[name].tolist(), strict=True)}
        for name, gap in gaps.items()
    ]


def _figures(sums: np.ndarray) -> Figures:
    """Each with the sides along its first axis."""
    tp, fp, fn, *cells, points_off, notes = sums.T
    return {
        "char_f1": ratio(2 * tp, (2 * tp + fp + fn) * (tp + fn > 0)),
        **kappa(np.array(cells).T),
        "points_off": ratio(points_off, notes),
    }
