"""From evidence to a chance: by weights that hold for any item, and then by what this exam's marks add to them."""

import tomllib
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logsumexp

from notescore_core.scoring.live.evidence import Candidates

WEIGHTS_FILE = Path(__file__).with_name("weights.toml")
SHARPNESS = 2  # of the soft maximum over a note's candidates
NEVER = -30.0  # the log-odds of a phrase that isn't there
WEIGHT_SPREAD, MODEL_SPREAD, OFFSET_SPREAD = 0.2, 0.15, 0.5  # how far the marks may be expected to move each
LIVE_SHARE, MODEL_SHARE = 0.6, 0.45  # of the log-odds. They sum to about 1, since a model may have learned the drafts.
NEWTON_STEPS = 6


class Weighed(NamedTuple):
    """An item's notes, before the exam's marks have adjusted the weights."""

    phrase_NK: np.ndarray  # best first
    odds_NK: np.ndarray
    odds_N: np.ndarray
    values_NF: np.ndarray


@cache
def weights() -> dict[str, float]:
    return tomllib.loads(WEIGHTS_FILE.read_text(encoding="utf-8"))


def stacked(evidence: Candidates) -> np.ndarray:
    """[N, K, F], of which the first is constant."""
    values = [np.ones(evidence.real_NK.size), *evidence.values.values()]
    return np.stack(values, axis=1, dtype=np.float32).reshape(*evidence.real_NK.shape, -1)


def pooled(values_NKF: np.ndarray, real_NK: np.ndarray, weights_F: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each candidate's log-odds, each note's, and the evidence that the note's rest on."""
    odds_NK = np.where(real_NK, values_NKF @ weights_F, NEVER)
    odds_N = logsumexp(SHARPNESS * odds_NK, axis=1) / SHARPNESS
    shares_NK = np.exp(SHARPNESS * (odds_NK - odds_N[:, None])) * real_NK
    return odds_NK, odds_N, np.einsum("nk,nkf->nf", shares_NK, values_NKF)


def weigh(evidence: Candidates) -> Weighed:
    weights_F = np.array([weights()[name] for name in ("constant", *evidence.values)], np.float32)
    odds_NK, odds_N, values_NF = pooled(stacked(evidence), evidence.real_NK, weights_F)
    order = np.argsort(-odds_NK, axis=1, kind="stable")
    phrase_NK, odds_NK = (np.take_along_axis(each, order, 1) for each in (evidence.phrase_NK, odds_NK))
    return Weighed(phrase_NK, odds_NK, odds_N, values_NF)


def adjusted(
    odds: np.ndarray, values: np.ndarray, model: np.ndarray, item: np.ndarray, marked: np.ndarray, found: np.ndarray
) -> np.ndarray:
    """The log-odds of all pairs. `model` has a trained model's, or NaN; `found` has the marks at the places `marked`.

    A logistic fit, with an offset for each item, under normal priors. A marked pair gets what it would unmarked.
    """
    known = ~np.isnan(model)
    model = np.nan_to_num(model)
    start = np.where(known, LIVE_SHARE * odds + MODEL_SHARE * model, odds)
    if not len(marked):
        return start
    shared, items = np.column_stack([values, known * odds.clip(-10, 10), model, known]), item.max() + 1
    spreads = np.repeat([WEIGHT_SPREAD, MODEL_SPREAD, OFFSET_SPREAD], [values.shape[1], 3, items])
    offsets = sparse.eye_array(items, format="csr")[item[marked]].toarray()
    inputs, moved = np.hstack([shared[marked], offsets]), np.zeros(len(spreads))
    for _ in range(NEWTON_STEPS):
        chance = expit(start[marked] + inputs @ moved)
        curve = chance * (1 - chance) + 1e-3
        covariance = np.linalg.inv(inputs.T * curve @ inputs + np.diag(spreads**-2.0))
        step = covariance @ (inputs.T @ (found - chance) - moved / spreads**2)
        moved += step / max(1, np.abs(step).max())
    result = start + shared @ moved[:-items] + moved[-items:][item]
    reach = (inputs @ covariance * inputs).sum(axis=1)
    result[marked] -= reach * (found - expit(result[marked])) / (1 - reach * curve)
    return np.asarray(result)
