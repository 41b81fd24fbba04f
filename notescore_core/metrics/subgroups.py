"""Whether a model treats a subgroup of students as faculty do. The figures are those of ETS's RSMTool.

Totals are standardised about their case's mean, since the gap between a long rubric and a short one would hide a bias.
A student's notes are resampled and shuffled together, because they share a style.
"""

from typing import Any

import numpy as np
import polars as pl

from notescore_core.exam.points import DIGITS
from notescore_core.metrics.agreement import CELLS, kappa, moments, total_figures
from notescore_core.metrics.bootstrap import DRAWS
from notescore_core.metrics.estimates import Figures, ratio, resampled

FEWEST_STUDENTS = 10  # a smaller group's figures are mostly noise, and nearly one student's own
MOST_DSM = 0.1
SIGNIFICANCE = 0.01  # the chance of flagging any group of a column when all are treated alike
FIGURES = "kappa", "weighted_kappa", "correlation", "mean_difference", "exact", "adjacent", "smd", "dsm"
_SUMMED = [*CELLS, "exact", "adjacent", "smd", "dsm"]


def by_subgroup(notes: pl.DataFrame) -> dict[str, Any]:
    """From the whole notes of `by_note`, each with its `student` and `group`: the figures of `all` and of `groups`."""
    notes = _standardised(notes)
    parts = dict(sorted(notes.partition_by("group", as_dict=True).items()))
    groups = {group: _figures(part) for (group,), part in parts.items()}
    p_values = _p_values(notes, [group for group, figures in groups.items() if figures["dsm"]])
    for group, p in p_values.items():
        dsm = groups[group]["dsm"]["value"]
        groups[group] |= {"p": p, "flagged": p < SIGNIFICANCE and abs(dsm) > MOST_DSM}
    return {
        "all": _figures(notes),
        "groups": [{"group": group, "p": None, "flagged": False, **figures} for group, figures in groups.items()],
    }


def _standardised(notes: pl.DataFrame) -> pl.DataFrame:
    """Adds what each note gives to its group's figures. The scales are the whole cohort's."""
    faculty, model = (pl.col(side) - pl.col(side).mean().over("case_num") for side in ("faculty", "model"))
    gap = (pl.col("model") - pl.col("faculty")).round(DIGITS)

    def scaled(points: pl.Expr, by: pl.Expr) -> pl.Expr:
        return pl.when(by.std() > 1e-9).then(points / by.std()).otherwise(np.nan)

    return notes.with_columns(
        exact=gap == 0,
        adjacent=gap.abs() <= 1,
        smd=scaled(gap, by=faculty),
        dsm=scaled(model, by=model) - scaled(faculty, by=faculty),
    )


def _figures(notes: pl.DataFrame) -> dict[str, Any]:
    students, whose = np.unique(notes["student"], return_inverse=True)
    size = {"students": len(students), "notes": notes.height}
    if len(students) < FEWEST_STUDENTS:
        return size | dict.fromkeys(FIGURES)
    by_note = np.hstack([notes[_SUMMED].to_numpy(), moments(notes["faculty"].to_numpy(), notes["model"].to_numpy())])
    by_student = np.zeros((len(students), by_note.shape[1]))
    np.add.at(by_student, whose, by_note)
    return size | resampled(by_student, _of_sums)


def _of_sums(sums: np.ndarray) -> Figures:
    cells, shares, totals = np.split(sums, [len(CELLS), len(_SUMMED)], axis=-1)
    means = dict(zip(_SUMMED[len(CELLS) :], ratio(shares.T, totals.T[0]), strict=True))
    return kappa(cells) | total_figures(totals) | means


def _p_values(notes: pl.DataFrame, groups: list[str]) -> dict[str, float]:
    """How often, with the students shuffled, any of these groups stands out as far as each one really does."""
    units = notes.group_by("student", "group").agg(pl.sum("dsm")).sort("student", "group")
    members = np.array([(units["group"] == group).to_numpy() for group in groups], dtype=float)
    if not groups or members.all() or units["dsm"].is_nan().any():
        return {}
    sizes, dsm = members.sum(axis=1), units["dsm"].to_numpy()
    weights = members.T / np.sqrt(sizes * (1 - sizes / len(dsm)))  # so that chance moves each group's sum as far
    rng = np.random.default_rng(0)
    farthest = np.array([np.abs(rng.permutation(dsm) @ weights).max() for _ in range(DRAWS)])
    as_far = (farthest[:, None] >= np.abs(dsm @ weights) - 1e-9).sum(axis=0)
    return dict(zip(groups, ((1 + as_far) / (1 + DRAWS)).tolist(), strict=True))
