"""Turns token probabilities into decisions, and says how likely each decision is to be right."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from notescore_core.exam.exam import PAIR
from notescore_core.metrics.counts import pair_counts, summarize
from notescore_core.scoring.decoding import FLOOR, decode

# Searched in log-odds: the threshold, and how far below it a span's edge may fall.
THRESHOLDS = np.linspace(-2, 3, 11)
DROPS = np.array([0.0, 1.0, 2.0])
EVEN_WEIGHT = 100  # with this many located marks, the best threshold counts as much as a plain 0.5
LEAST_CHANCE = 0.5  # lower would gain a little character F1, and give more points than faculty do
CONFLICT = 4.5  # not fitted, since marked notes hold too few wrong statements
REVIEW_SHARE = 0.1
REVIEW_BOUNDS = (0.8, 0.99)  # a decision less sure than the first is always reviewed, one surer than the second never

# The chance that an item is present is a logistic function of `_evidence`. Before any marks, it is the peak.
PRIOR_WEIGHTS = (0.0, 1.0, 0.0, 0.0)
WEIGHT_SPREAD = 1.0
OFFSET_SPREAD = 0.7


@dataclass(frozen=True)
class Calibration:
    threshold: float = 0.5  # one token of a span has to reach this
    edge: float | None = None  # and the others this
    least_chance: float = 0.0  # spans are dropped where the item is less likely than this to be present
    weights: tuple[float, ...] = PRIOR_WEIGHTS
    offsets: dict[str, float] = field(default_factory=dict)  # log-odds by item key: the model misses some more often
    review_below: float = 0.9
    lifts: bool = False  # whether a likely enough find has its best words as a span, though they are under `threshold`
    conflict: float = 0.0  # log-odds that a find loses if its context conflicts with its item


def decide(scores: pl.DataFrame, calibration: Calibration) -> pl.DataFrame:
    """A row per pair: `found`, `spans`, and `confidence`, the chance that `found` is right."""
    pairs = _pairs(scores, calibration)
    offsets = pairs["feature_key"].replace_strict(calibration.offsets, default=0.0, return_dtype=pl.Float64)
    present = _sigmoid((_evidence(pairs) * calibration.weights).sum(axis=1) + offsets.to_numpy())
    likely = pl.Series(present >= calibration.least_chance)
    if calibration.lifts:
        pairs = _lifted(pairs, likely & ~pairs["found"] & (pairs["peak"] >= FLOOR), scores, calibration)
    found = pairs["found"] & likely
    spans = pl.when(found).then("spans").otherwise([])
    return pairs.select(*PAIR, found=found, spans=spans, confidence=np.where(found, present, 1 - present))


def doubted(decided: pl.DataFrame, weights: pl.Series, calibration: Calibration) -> pl.DataFrame:
    """The rows of `decide`, with each find less sure by the weight of its conflict, or withdrawn."""
    sure = decided["confidence"].to_numpy().clip(1e-6, 1 - 1e-6)
    present = pl.Series(_sigmoid(np.log(sure / (1 - sure)) - calibration.conflict * weights.to_numpy()))
    conflicts = weights > 0
    withdrawn = conflicts & (present < calibration.least_chance)
    return decided.with_columns(
        found=pl.col("found") & ~withdrawn,
        spans=pl.when(withdrawn).then([]).otherwise("spans"),
        confidence=pl.when(withdrawn).then(1 - present).when(conflicts).then(present).otherwise("confidence"),
    )


def fit_calibration(scores: pl.DataFrame, labels: pl.DataFrame, threshold: float | None = None) -> Calibration:
    """Fit to out-of-fold `scores`, on the pairs that have a mark. A `threshold` that is given decides alone."""
    scores = scores.join(labels, on=PAIR, how="semi")
    labels = labels.join(scores, on=PAIR, how="semi")
    if labels.is_empty():
        return Calibration() if threshold is None else Calibration(threshold)
    rule = (
        Calibration(*_fit_thresholds(scores, labels), LEAST_CHANCE, lifts=True)
        if threshold is None
        else Calibration(threshold)
    )

    pairs = _pairs(scores, rule).join(labels.select(*PAIR, gold="found"), on=PAIR).sort(PAIR)
    keys, features = np.unique(pairs["feature_key"].to_numpy(), return_inverse=True)
    weights, offsets = _fit_logistic(_evidence(pairs), features, pairs["gold"].to_numpy())
    fitted = replace(rule, weights=tuple(weights.tolist()), offsets=dict(zip(keys, offsets.tolist(), strict=True)))
    least_sure = np.quantile(decide(scores, fitted)["confidence"].to_numpy(), REVIEW_SHARE)
    return replace(fitted, conflict=CONFLICT, review_below=float(np.clip(least_sure, *REVIEW_BOUNDS)))


def _fit_thresholds(scores: pl.DataFrame, labels: pl.DataFrame) -> tuple[float, float]:
    """The threshold and the edge with the best character F1, drawn towards 0.5 as far as marks are few."""
    located = int((labels["spans"].list.len() > 0).sum())
    if not located:
        return _levels(0, 0)
    scores = scores.filter(pl.col("probability") >= FLOOR)

    def char_f1(threshold: float, drop: float) -> float:
        return summarize(pair_counts(decode(scores, *_levels(threshold, drop)), labels))["char_f1"]

    # The top of these curves is flat and noisy, so smooth them, and settle ties towards 0.5.
    f1 = np.pad([[char_f1(threshold, drop) for drop in DROPS] for threshold in THRESHOLDS], [(1, 1), (0, 0)], "edge")
    merit = (f1[:-2] + 2 * f1[1:-1] + f1[2:]) / 4 - 2e-4 * np.add.outer(np.abs(THRESHOLDS), DROPS)
    row, column = np.unravel_index(merit.argmax(), merit.shape)
    trust = located / (located + EVEN_WEIGHT)
    return _levels(trust * THRESHOLDS.item(row), trust * DROPS.item(column))


def _levels(log_odds: float, drop: float) -> tuple[float, float]:
    threshold, edge = _sigmoid(np.array([log_odds, log_odds - drop])).clip(FLOOR).round(3).tolist()
    return threshold, edge


def _fit_logistic(evidence: np.ndarray, features: np.ndarray, gold: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest weights and offsets under normal priors, which keep a fit to few marks near where it starts."""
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


def _pairs(scores: pl.DataFrame, calibration: Calibration) -> pl.DataFrame:
    probability = pl.col("probability").cast(pl.Float64)
    mass = scores.group_by(PAIR).agg(mass=(probability * (probability >= FLOOR)).sum())
    return decode(scores, calibration.threshold, calibration.edge).join(mass, on=PAIR, maintain_order="left")


def _lifted(pairs: pl.DataFrame, which: pl.Series, scores: pl.DataFrame, calibration: Calibration) -> pl.DataFrame:
    """`which` of the pairs are decoded again, as if their peak had reached the threshold."""
    raised = scores.join(pairs.filter(which).select(*PAIR, "peak"), on=PAIR).with_columns(
        pl.col("probability") / pl.col("peak")
    )
    spans = decode(raised, 1, (calibration.edge or calibration.threshold) / calibration.threshold).drop("peak")
    return pairs.update(spans, on=PAIR, maintain_order="left")


def _evidence(pairs: pl.DataFrame) -> np.ndarray:
    peak = pairs["peak"].to_numpy().astype(np.float64).clip(1e-6, 1 - 1e-6)
    log_odds = np.log(peak / (1 - peak))
    low_end = np.minimum(log_odds + 3, 0)  # lets the many clear absences have a slope of their own
    return np.column_stack([np.ones(pairs.height), log_odds, low_end, np.log1p(pairs["mass"].to_numpy())])


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))
