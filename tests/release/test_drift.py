from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from notescore_core.scoring.drift import drift, measure

CASES, ITEMS, SEEDS = 10, 14, range(20)
RUBRIC = pl.DataFrame(
    [(f"key{item}", str(item), str(item // ITEMS)) for item in range(CASES * ITEMS)],
    ["feature_key", "feature_num", "case_num"],
    orient="row",
)
RATES = np.tile([0.02, 0.98, *np.linspace(0.15, 0.9, ITEMS - 2)], (CASES, 1))[:, None, :]  # case, note, item


def answers(seed, notes, missed=0.05, sure=0.96, rates=RATES):
    """A model's, on `notes` of each case, beside the truth. Students differ, so a note's items go together."""
    rng, shape = np.random.default_rng(seed), (CASES, notes, ITEMS)
    ability = rng.normal(0, 0.7, (CASES, notes, 1))
    truth = rng.logistic(size=shape) < np.log(rates / (1 - rates)) + ability
    case, note, item = (index.ravel() for index in np.indices(shape))
    return pl.DataFrame(
        {
            "note_key": (case * notes + note).astype(str),
            "feature_key": RUBRIC["feature_key"].gather(case * ITEMS + item),
            "truth": truth.ravel(),
            "found": (truth & (rng.random(shape) > missed)).ravel(),
            "confidence": 1 - (rng.exponential(1 - sure, shape) * np.exp(-ability / 2)).clip(max=0.5).ravel(),
        }
    )


@pytest.fixture
def measured(exam):
    def measured(seed, notes=100, **quality):
        out_of_fold = answers([seed, 0], notes, **quality)
        labels = out_of_fold.select("note_key", "feature_key", found="truth", spans=None, source=pl.lit("file"))
        return measure(replace(exam, rubric=RUBRIC, labels=labels), out_of_fold)

    return measured


@pytest.mark.parametrize(("marked", "cohort"), [(10, 10), (10, 300), (100, 10), (100, 300)])
def test_clean_cohorts_raise_no_alarm(measured, marked, cohort):
    alarms = [drift(measured(seed, marked), [answers([seed, 1], cohort)], RUBRIC) for seed in SEEDS]
    assert sum(map(bool, alarms)) <= 1


def test_a_release_that_finds_more_and_is_surer_than_its_folds_has_not_drifted(measured):
    assert drift(measured(0, missed=0.3, sure=0.85), [answers(1, 300, missed=0.02, sure=0.98)], RUBRIC) == []


def changed(case, item, rate):
    rates = RATES.copy()
    rates[case, 0, item] = rate
    return rates


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"rates": changed(3, slice(None), RATES[3, 0] / 2)}, r"In 50 notes of case 3, \d+% of the items are found"),
        ({"rates": changed(2, 13, 0.3)}, r"Item 41 of case 2 is found in \d+% of 50 notes, against \d+% of the marked"),
        ({"rates": changed(0, 2, 0.8)}, "Item 2 of case 0"),
        ({"sure": 0.9}, "mean confidence is"),
    ],
)
def test_a_planted_drift_is_reported(measured, change, says):
    for seed in SEEDS[:5]:
        findings = drift(measured(seed), [answers([seed, 1], 50, **change)], RUBRIC)
        assert pl.Series(findings, dtype=pl.String).str.contains(says).any()


def test_too_few_notes_on_either_side_say_nothing(measured):
    assert drift(measured(0), [answers(1, 10, missed=1)], RUBRIC)
    assert drift(measured(0), [answers(1, 9, missed=1)], RUBRIC) == []
    assert drift(measured(0, notes=9), [answers(1, 100, missed=1)], RUBRIC) == []
