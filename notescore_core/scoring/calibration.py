"""Turns token probabilities into decisions, and says how likely each decision is to be right."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from notescore_core.evaluation.metrics import pair_counts, summarize
from notescore_core.scoring.decoding import FLOOR, PAIR, decode

NEUTRAL_THRESHOLD = 0.5
THRESHOLDS = np.linspace(0.1, 0.8, 15)
EVEN_WEIGHT = 100  # with this many located labels, the best threshold counts as much as the neutral one
REVIEW_SHARE = 0.1
REVIEW_BOUNDS = (0.8, 0.99)  # a decision less sure than the first is always reviewed, one surer than the second never

# The chance that a feature is present is a logistic function of `_evidence`. Before any labels, it is the peak.
PRIOR_WEIGHTS = (0.0, 1.0, 0.0)
WEIGHT_SPREAD = 1.0
OFFSET_SPREAD = 0.5


@dataclass(frozen=True)
class Calibration:
    threshold: float = NEUTRAL_THRESHOLD
    weights: tuple[float, ...] = PRIOR_WEIGHTS
    offsets: dict[str, float] = field(default_factory=dict)  # log-odds by feature key: the model misses some more often
    review_below: float = 0.9


def decide(scores: pl.DataFrame, calibration: Calibration) -> pl.DataFrame:
    """A row per pair: `found`, `spans`, and `confidence`, the chance that `found` is right."""
    pairs = _pairs(scores, calibration.threshold)
    offsets = pairs["feature_key"].replace_strict(calibration.offsets, default=0.0, return_dtype=pl.Float64)
    present = _sigmoid((_evidence(pairs) * calibration.weights).sum(axis=1) + offsets.to_numpy())
    return pairs.select(*PAIR, "found", "spans").with_columns(confidence=np.where(pairs["found"], present, 1 - present))


def fit_calibration(scores: pl.DataFrame, labels: pl.DataFrame, threshold: float | None = None) -> Calibration:
    """Fit to out-of-fold `scores`, on the pairs that have a label. A `threshold` that is given is kept."""
    scores = scores.join(labels, on=PAIR, how="semi")
    labels = labels.join(scores, on=PAIR, how="semi")
    if threshold is None:
        threshold = _fit_threshold(scores, labels)
    if labels.is_empty():
        return Calibration(threshold)

    pairs = _pairs(scores, threshold).join(labels.select(*PAIR, gold="found"), on=PAIR).sort(PAIR)
    keys, features = np.unique(pairs["feature_key"].to_numpy(), return_inverse=True)
    weights, offsets = _fit_logistic(_evidence(pairs), features, pairs["gold"].to_numpy())
    fitted = Calibration(threshold, tuple(weights.tolist()), dict(zip(keys, offsets.tolist(), strict=True)))
    least_sure = np.quantile(decide(scores, fitted)["confidence"].to_numpy(), REVIEW_SHARE)
    return replace(fitted, review_below=float(np.clip(least_sure, *REVIEW_BOUNDS)))


def _fit_threshold(scores: pl.DataFrame, labels: pl.DataFrame) -> float:
    located = int((labels["spans"].list.len() > 0).sum())
    if not located:
        return NEUTRAL_THRESHOLD
    f1 = [summarize(pair_counts(decode(scores, threshold), labels))["char_f1"] for threshold in THRESHOLDS]
    # The top of this curve is flat and noisy, so smooth it, and settle ties towards the middle.
    smooth = np.convolve(np.pad(f1, 1, mode="edge"), [0.25, 0.5, 0.25], mode="valid")
    best = THRESHOLDS[np.argmax(smooth - 1e-3 * np.abs(THRESHOLDS - NEUTRAL_THRESHOLD))]
    return round(float(np.average([best, NEUTRAL_THRESHOLD], weights=[located, EVEN_WEIGHT])), 3)


def _fit_logistic(evidence: np.ndarray, features: np.ndarray, gold: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest weights and offsets under normal priors, which keep a fit to few labels near where it starts."""
    from scipy.optimize import minimize  # slow to import, and scoring never fits

    terms, count = len(PRIOR_WEIGHTS), features.max() + 1
    prior = np.concatenate([PRIOR_WEIGHTS, np.zeros(count)])
    precision = np.repeat([WEIGHT_SPREAD, OFFSET_SPREAD], [terms, count]) ** -2.0

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        logits = evidence @ parameters[:terms] + parameters[terms:][features]
        errors, moved = _sigmoid(logits) - gold, parameters - prior
        loss = (np.logaddexp(0, logits) - gold * logits).sum() + precision @ moved**2 / 2
        return loss, np.concatenate([errors @ evidence, np.bincount(features, errors)]) + precision * moved

    fitted = minimize(loss_and_gradient, prior, jac=True, method="L-BFGS-B").x
    return fitted[:terms], fitted[terms:]


def _pairs(scores: pl.DataFrame, threshold: float) -> pl.DataFrame:
    probability = pl.col("probability").cast(pl.Float64)
    mass = scores.group_by(PAIR).agg(mass=(probability * (probability >= FLOOR)).sum())
    return decode(scores, threshold).join(mass, on=PAIR, maintain_order="left")


def _evidence(pairs: pl.DataFrame) -> np.ndarray:
    peak = pairs["peak"].to_numpy().astype(np.float64).clip(1e-6, 1 - 1e-6)
    return np.column_stack([np.ones(pairs.height), np.log(peak / (1 - peak)), np.log1p(pairs["mass"].to_numpy())])


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))
