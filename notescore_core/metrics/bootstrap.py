"""The uncertainty of a figure. Whole notes are resampled, because a note's pairs succeed and fail together."""

from collections.abc import Mapping

import numpy as np
import polars as pl

DRAWS = 2000
FEW_NOTES = 30  # with fewer, an interval is rough and may be too narrow
DRAWS_AT_ONCE = 100  # bounds the memory on a large exam


def interval(counts: pl.DataFrame) -> list[float] | None:
    """The 95% interval of F1 over the rows of `pair_counts`; None where the marks can't give one."""
    return bounds(_resampled_f1([counts], DRAWS)[0]) if _measurable(counts) else None


def gain_interval(counts: pl.DataFrame, baseline: pl.DataFrame) -> list[float] | None:
    """The 95% interval of F1 minus the baseline's, both counted on the same pairs."""
    return bounds(np.subtract(*_resampled_f1([counts, baseline], DRAWS))) if _measurable(counts) else None


def loss_p_value(counts: pl.DataFrame, baseline: pl.DataFrame, draws: int = DRAWS) -> float:
    """One-sided: small where F1 is under the baseline's by more than the choice of notes explains."""
    gains = np.subtract(*_resampled_f1([counts, baseline], draws))
    # Resampling one or two notes can only repeat them, so n notes never count for more than n tosses of a coin.
    return max(float((1 + (gains >= 0).sum()) / (1 + len(gains))), 0.5 ** counts["note_key"].n_unique())


def holm(p_values: Mapping[str, float]) -> dict[str, float]:
    """Holm's correction for making all these tests at once."""
    corrected, highest = {}, 0.0
    for rank, name in enumerate(sorted(p_values, key=p_values.__getitem__)):
        corrected[name] = highest = min(1.0, max(highest, (len(p_values) - rank) * p_values[name]))
    return corrected


def resampled_sums(by_note: np.ndarray, draws: int = DRAWS) -> np.ndarray:
    """For each draw of as many notes again, the sum of their rows. Every call sees the same draws."""
    rng, notes = np.random.default_rng(0), len(by_note)
    picks = (rng.integers(notes, size=(notes, DRAWS_AT_ONCE)) for _ in range(0, draws, DRAWS_AT_ONCE))
    # A product with how often each note was picked is many times quicker than gathering the picked rows.
    starts, rows = notes * np.arange(DRAWS_AT_ONCE), by_note.astype(float)
    times = (np.bincount((picked + starts).ravel(), minlength=picked.size) for picked in picks)
    return np.concatenate([np.tensordot(each.reshape(DRAWS_AT_ONCE, notes), rows, axes=1) for each in times])


def bounds(samples: np.ndarray) -> list[float]:
    return np.quantile(samples, [0.025, 0.975]).tolist()


def _measurable(counts: pl.DataFrame) -> bool:
    return counts["note_key"].n_unique() > 1 and bool((counts["tp"] + counts["fn"]).sum())


def _resampled_f1(systems: list[pl.DataFrame], draws: int) -> np.ndarray:
    """F1 by system and draw."""
    tallies = np.stack([_by_note(counts) for counts in systems], axis=1)  # note, system, (right, wrong)
    right, wrong = resampled_sums(tallies, draws).T
    return right / np.maximum(right + wrong, 1)


def _by_note(counts: pl.DataFrame) -> np.ndarray:
    tally = counts.group_by("note_key").agg(right=2 * pl.sum("tp"), wrong=pl.sum("fp") + pl.sum("fn"))
    return tally.sort("note_key").select("right", "wrong").to_numpy()
