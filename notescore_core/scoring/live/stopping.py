"""How right the grades are so far, by pairs that were drawn at random and marked blind."""

import zlib
from collections.abc import Collection, Set
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv

from notescore_core.scoring.live.grader import LiveGrader
from notescore_core.scoring.live.questions import Pair, open_pairs

TAIL = 0.025  # outside each end of the interval
TRUST = 2.0  # the grader's own confidence counts as much as this many errors among the blind marks
MARKS_A_CHECK = 20
FEWEST_CHECKS = 30
LEAST_KAPPA = 0.8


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


def standing(grader: LiveGrader) -> Standing:
    """The grader's doubts say how many errors to expect, and the blind marks by what factor its doubts are off."""
    doubt, drafted = np.minimum(grader.chance, 1 - grader.chance), grader.chance > 0.5
    blind = grader.marks.filter(source="blind")["row"].to_numpy()
    wrong, pairs, marked = int((drafted != grader.found)[blind].sum()), len(doubt), int(grader.marked.sum())
    errors = float(doubt[~grader.marked].sum() * (TRUST + wrong) / (TRUST + doubt[blind].sum()))
    fewest = most = 0.0
    if errors:
        shape = 1 / (1 / (TRUST + wrong) + 1 / errors)  # a gamma, with the variances of the factor and of a count
        fewest, most = (gammaincinv(shape, [TAIL, 1 - TAIL]) * errors / shape).tolist()
    fewest, errors, most = (min(each, pairs - marked) / pairs for each in (fewest, errors, most))
    rate = float(np.where(grader.marked, grader.found, drafted).mean())
    by_chance = max(2 * rate * (1 - rate), 1 / pairs)  # the errors of a grader that guesses
    kappa, kappa_low = 1 - errors / by_chance, 1 - most / by_chance
    enough = marked == pairs or (len(blind) >= FEWEST_CHECKS and kappa_low >= LEAST_KAPPA)
    # Once the estimate is good, it is its interval that stands in the way, and only blind marks narrow that.
    due = len(blind) * (3 if kappa >= (1 + LEAST_KAPPA) / 2 and not enough else MARKS_A_CHECK) < marked
    figures = 1 - errors, 1 - most, 1 - fewest, errors * pairs
    return Standing(
        pairs, marked, len(blind), len(blind) - wrong, *figures, due and marked < pairs, kappa, kappa_low, enough
    )


@lru_cache(maxsize=1)
def _order(grader: LiveGrader) -> np.ndarray:
    digests = [int(note[:8], 16) * int(item[:8], 16) for _, note, item in grader.pairs.rows()]
    return np.argsort([zlib.crc32(digest.to_bytes(8)) for digest in digests], kind="stable")
