"""How right the grades are so far, by pairs that were drawn at random and marked blind."""

from collections.abc import Collection, Set
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
import polars as pl

from notescore_core.metrics.sampling import FEWEST_CHECKS, LEAST_KAPPA, errors_left
from notescore_core.scoring.live.grader import LiveGrader
from notescore_core.scoring.live.questions import Pair, open_pairs

MARKS_A_CHECK = 20


class Standing(NamedTuple):
    pairs: int
    marked: int
    checked: int  # blind marks
    agreed: int  # those that the grader gets right without them
    agreement: float  # the share of all pairs whose grade is right, a mark being right
    low: float
    high: float
    errors: float  # still to expect
    blind_due: bool
    kappa: float
    kappa_low: float
    enough: bool  # to stop, and to make the grades final


def blind_pairs(
    grader: LiveGrader, count: int, items: Collection[str] | None = None, skip: Set[Pair] = frozenset()
) -> list[Pair]:
    """The next unmarked pairs of a random order, which is the same every time."""
    order = _order(grader)
    rows = order[open_pairs(grader, items, skip)[order]][:count]
    return grader.pairs[rows].select("note_key", "feature_key").rows()


def standing(grader: LiveGrader, notes: pl.Series | None = None) -> Standing:
    """Of all the grader's notes, or of those with these keys."""
    rows = slice(None) if notes is None else grader.pairs["note_key"].is_in(notes.implode()).to_numpy()
    blind = np.isin(np.arange(len(grader.chance)), grader.marks.filter(source="blind")["row"].to_numpy())[rows]
    chance, found, settled = grader.chance[rows], grader.found[rows], grader.marked[rows]
    doubt, drafted = np.minimum(chance, 1 - chance), chance > 0.5
    pairs, marked = len(doubt), int(settled.sum())
    checked, wrong = int(blind.sum()), int((drafted != found)[blind].sum())
    fewest, errors, most = (each / pairs for each in errors_left(doubt[~settled], doubt[blind], wrong))
    rate = float(np.where(settled, found, drafted).mean())
    by_chance = max(2 * rate * (1 - rate), 1 / pairs)  # the errors of a grader that guesses
    kappa, kappa_low = 1 - errors / by_chance, 1 - most / by_chance
    enough = marked == pairs or (checked >= FEWEST_CHECKS and kappa_low >= LEAST_KAPPA)
    decided = int((grader.marks["source"] != "file").sum())  # a file of marks is no reason for a row of checks
    # Once the estimate is good, it is its interval that stands in the way, and only blind marks narrow that.
    due = checked * (3 if kappa >= (1 + LEAST_KAPPA) / 2 and not enough else MARKS_A_CHECK) < decided
    figures = 1 - errors, 1 - most, 1 - fewest, errors * pairs
    return Standing(pairs, marked, checked, checked - wrong, *figures, due and marked < pairs, kappa, kappa_low, enough)


@lru_cache(maxsize=1)
def _order(grader: LiveGrader) -> np.ndarray:
    return np.argsort(
        [blake2b(f"{note}{item}".encode(), digest_size=8).hexdigest() for _, note, item in grader.pairs.rows()]
    )
