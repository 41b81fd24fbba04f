import numpy as np
import polars as pl
import pytest

from notescore_core.exam.exam import LABELS, PAIR
from notescore_core.scoring.calibration import Calibration, decide, fit_calibration
from notescore_core.scoring.decoding import SCORES


def simulated(pairs, seed, stretch=1.0, shift=0.0):
    """One-token pairs from a model whose log-odds are `stretch` times the true ones, plus `shift`."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(-1, 2.5, pairs)
    present = rng.random(pairs) < 1 / (1 + np.exp(-logits))
    keys = {"note_key": np.arange(pairs).astype(str), "feature_key": (np.arange(pairs) % 5).astype(str)}
    scores = keys | {"token": 0, "start": 0, "end": 4, "probability": 1 / (1 + np.exp(-stretch * logits - shift))}
    labels = keys | {"found": present, "spans": [[[0, 4]] * int(each) for each in present], "source": "file"}
    return pl.DataFrame(scores).cast(SCORES), pl.DataFrame(labels, schema_overrides=LABELS)


def calibration_error(scores, labels, calibration):
    decided = decide(scores, calibration).join(labels, on=PAIR)
    gap = (pl.col("found") == pl.col("found_right")) - pl.col("confidence")
    bins = decided.group_by((pl.col("confidence") * 10).floor()).agg(gap=gap.sum().abs())
    return bins["gap"].sum() / decided.height


def test_an_overconfident_model_is_calibrated_on_new_notes():
    fitted = fit_calibration(*simulated(4000, seed=0, stretch=2.5))
    fresh = simulated(20_000, seed=1, stretch=2.5)
    assert calibration_error(*fresh, fitted) < 0.02 < calibration_error(*fresh, Calibration())


def test_the_threshold_follows_a_timid_model_only_given_enough_labels():
    assert fit_calibration(*simulated(4000, seed=0, shift=-1.0)).threshold < 0.35
    assert fit_calibration(*simulated(20, seed=0, shift=-1.0)).threshold == pytest.approx(0.5, abs=0.04)
    assert fit_calibration(*simulated(400, seed=0, shift=-1.0), threshold=0.5).threshold == 0.5


def test_a_feature_that_the_model_keeps_missing_is_less_sure():
    scores, labels = simulated(2000, seed=0)
    labels = labels.with_columns(found=pl.col("found") | (pl.col("feature_key") == "0"))
    absent = decide(scores, fit_calibration(scores, labels, 0.5)).filter(~pl.col("found"))
    assert (
        absent.filter(feature_key="0")["confidence"].mean() < absent.filter(feature_key="1")["confidence"].mean() - 0.3
    )


@pytest.mark.parametrize("count", [0, 1, 3])
@pytest.mark.parametrize("located", [True, False])
def test_few_labels_or_none_leave_the_calibration_sound(count, located):
    scores, labels = simulated(50, seed=0)
    labels = labels.filter("found").head(count)
    fitted = fit_calibration(scores, labels if located else labels.with_columns(spans=pl.lit(None, LABELS["spans"])))
    assert fitted.threshold == pytest.approx(0.5, abs=0.02)
    assert decide(scores, fitted)["confidence"].is_between(0, 1).all()
    assert decide(scores.clear(), fitted).is_empty()


def test_evidence_that_is_usually_wrong_earns_nothing_unless_the_threshold_was_given():
    scores, labels = simulated(2000, seed=0)
    never = labels.filter(feature_key="0").with_columns(found=False, spans=pl.lit([], LABELS["spans"]))
    labels = labels.update(never, on=PAIR)
    fitted, given = (decide(scores, fit_calibration(scores, labels, each)) for each in (None, 0.5))
    assert fitted.filter(feature_key="0")["found"].sum() < given.filter(feature_key="0")["found"].sum() / 2
    assert given["found"].equals(scores["probability"] >= 0.5)
    assert fitted["found"].equals(fitted["spans"].list.len() > 0) and fitted["spans"].dtype == LABELS["spans"]


def test_a_span_needs_one_sure_token_and_extends_to_the_edge():
    tokens = [("n", "f", i, 2 * i, 2 * i + 1, p) for i, p in enumerate([0.4, 0.9, 0.4, 0.1, 0.6, 0.6, 0.2, 0.8])]
    scores = pl.DataFrame(tokens, SCORES, orient="row")
    assert decide(scores, Calibration(0.7, edge=0.3))["spans"].to_list() == [[[0, 5], [14, 15]]]
    assert decide(scores, Calibration(0.5))["spans"].to_list() == [[[2, 3], [8, 11], [14, 15]]]
