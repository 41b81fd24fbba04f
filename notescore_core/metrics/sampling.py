"""How many wrong answers are left, from a grader's own doubts and a random sample that was marked blind."""

from typing import NamedTuple

import numpy as np

LEAST_KAPPA = 0.8  # for grades to be made final
FEWEST_CHECKS = 30
TAIL = 0.025  # outside each end of the interval
TRUST = 2.0  # the grader's own doubts count as much as this many errors in the sample


class Errors(NamedTuple):
    fewest: float
    expected: float
    most: float


def errors_left(doubts: np.ndarray, sample_doubts: np.ndarray, sample_errors: int) -> Errors:
    """The doubts say how many errors to expect, and the sample by what factor such doubts are off."""
    from scipy.special import gammaincinv  # slow to import, and a trained model's scoring never needs it

    expected = float(doubts.sum() * (TRUST + sample_errors) / (TRUST + sample_doubts.sum()))
    if not expected:
        return Errors(0, 0, 0)
    shape = 1 / (1 / (TRUST + sample_errors) + 1 / expected)  # a gamma with the variances of the factor and a count
    fewest, most = (gammaincinv(shape, [TAIL, 1 - TAIL]) * expected / shape).tolist()
    return Errors(*(min(each, len(doubts)) for each in (fewest, expected, most)))
