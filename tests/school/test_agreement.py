import json
import shutil

import numpy as np
import polars as pl
import pytest
from scipy.stats import pearsonr
from sklearn.metrics import cohen_kappa_score

from notescore_core.errors import InputError
from notescore_core.exam.decisions import Mark
from notescore_core.exam.reader import read_exam
from notescore_core.metrics.agreement import agreement
from notescore_core.metrics.item_analysis import item_analysis
from notescore_core.reports.assessment import assess
from notescore_core.reports.fairness import Grouping
from notescore_core.reports.publishing import publish
from tests.school.exams import NOTES, decide, keys, notescore, sheet_of, write_exam, write_table

POINTS = np.array([1, 2, 1, 3])
RUBRIC = pl.DataFrame(
    {"feature_key": list("abcd"), "feature_num": list("1234"), "case_num": "A", "feature_text": "x", "points": POINTS}
)
LABELS = [("2", "1", "0 10"), ("2", "2", "[]"), ("5", "1", "11 21"), ("5", "2", "0 5")]


def pairs_of(**tables):
    notes = len(next(iter(tables.values())))
    keys = {"note_key": np.repeat(np.arange(notes), 4).astype(str), "feature_key": list("abcd") * notes}
    return pl.DataFrame(keys | {name: table.ravel() for name, table in tables.items()})


def cohort(notes, seed=0):
    rng = np.random.default_rng(seed)
    gold = rng.random((notes, 4)) < rng.random((notes, 1))
    return gold, gold ^ (rng.random(gold.shape) < 0.15)


def test_a_column_that_was_added_after_scoring_gives_subgroups(folder, log, out):
    publish(sheet_of(write_exam(folder, labels=LABELS)), log, out)
    write_table(
        folder / "patient_notes.csv", "pn_num,case_num,pn_history,Sex", [(*n[:3], "FM"[n[0] == "5"]) for n in NOTES]
    )
    report = assess(read_exam(folder), out, log.path, Grouping(["sex", "campus"]))
    sizes = [{group["group"]: group["notes"] for group in each["groups"]} for each in report["subgroups"]]
    assert sizes == [{"F": 1, "M": 1}, {"south": 2}]


def test_figures_match_their_textbook_forms():
    gold, predicted = cohort(80)
    report = agreement(pairs_of(gold=gold, predicted=predicted), RUBRIC)
    faculty, model = gold @ POINTS, predicted @ POINTS
    expected = [
        (report["kappa"], cohen_kappa_score(gold.ravel(), predicted.ravel())),
        (report["items"][2]["kappa"], cohen_kappa_score(gold[:, 2], predicted[:, 2])),
        (report["totals"]["weighted_kappa"], cohen_kappa_score(faculty, model, labels=range(8), weights="quadratic")),
        (report["totals"]["correlation"], pearsonr(faculty, model).statistic),
        (report["totals"]["mean_difference"], (model - faculty).mean()),
    ]
    for estimate, value in expected:
        assert estimate["value"] == pytest.approx(value)
        assert estimate["low"] < value < estimate["high"]
    difference, error = report["totals"]["mean_difference"], (model - faculty).std() / 80**0.5
    assert difference["high"] - difference["low"] == pytest.approx(2 * 1.96 * error, rel=0.1)


def test_thin_marks_give_wide_or_no_figures():
    gold = np.array([[1, 1, 0, 0], [1, 0, 0, 1], [1, 1, 0, 1], [1, 0, 0, 0]], dtype=bool)
    report = agreement(pairs_of(gold=gold, predicted=gold).slice(1), RUBRIC)
    json.dumps(report, allow_nan=False)
    always, varied = report["items"][0]["kappa"], report["items"][1]["kappa"]
    assert always["value"] is None and varied["value"] == 1 and varied["low"] < 0.4
    assert report["totals"]["notes"] == 3 and report["totals"]["correlation"]["low"] is None


def test_item_analysis_matches_its_textbook_form():
    found, _ = cohort(50)
    items, cases = item_analysis(pairs_of(found=found).sample(fraction=1, shuffle=True, seed=0), RUBRIC)
    points = found * POINTS
    covariance = np.cov(points.T)
    assert cases["alpha"].item() == pytest.approx(4 / 3 * (1 - covariance.trace() / covariance.sum()))
    assert items["difficulty"].to_list() == pytest.approx(found.mean(axis=0))
    assert items["discrimination"][3] == pytest.approx(pearsonr(points[:, 3], points[:, :3].sum(axis=1)).statistic)


def test_a_partial_file_is_measured_on_its_notes_and_says_what_the_rest_would_do(folder, tmp_path):
    exam = read_exam(write_exam(folder, labels=LABELS))
    write_table(tmp_path / "theirs.csv", "id,location", [("00002_001", "0 10")])
    report = assess(exam, tmp_path / "theirs.csv", None)
    assert (report["char_f1"], report["notes"], report["coverage"]["missing_pairs"]) == (1, 1, 1)
    assert report["coverage"]["all_marked_notes"]["char_recall"] == 10 / 25
    assert "Only 1 of 2" in report["warnings"][0]


def test_our_own_scores_are_measured_before_overrides_on_notes_that_did_not_train(folder, log, out):
    sheet = sheet_of(write_exam(folder, labels=LABELS), trained_on=["2"])
    decide(log, sheet.exam, "5", "2", "")  # a reviewer sides with the model against the label
    decide(log, sheet.exam, "1", "1", "chest pain")
    decide(log, sheet.exam, "3", "3", "", "blind")
    publish(sheet, log, out)
    report = json.loads(notescore("evaluate", folder, out / "submission.csv", "--json").stdout)
    assert (report["held_out"], report["notes"], report["pairs"], report["found_f1"]) == (True, 2, 3, 0.5)
    assert report["coverage"]["trained_on_notes"] == 1
    assert "did not train on" in notescore("evaluate", folder, out).stdout

    shutil.copy(out / "submission.csv", out / "copy.csv")  # holds the blind mark as an answer
    assert assess(sheet.exam, out / "copy.csv", log.path)["pairs"] == len(LABELS)


def test_an_audit_stops_counting_once_a_model_has_trained_on_it(folder, sheet, log, out):
    publish(sheet, log, out)
    with pytest.raises(InputError, match="--audit"):
        assess(sheet.exam, out, log.path)
    decide(log, sheet.exam, "2", "1", None, "blind")
    decide(log, sheet.exam, "2", "2", "", "blind")
    report = assess(sheet.exam, out, log.path)
    assert (report["char_precision"], report["found_f1"], report["agreement"]["notes"]) == (None, 2 / 3, 1)

    publish(sheet_of(folder, trained_on=["2"]), log, out)
    report = assess(sheet.exam, out, log.path)
    assert report["held_out"] is False and report["agreement"] is None and "flatter" in report["warnings"][0]


def test_two_raters_agreement_is_given_beside_the_models(folder, sheet, log, out):
    for rater, found in (("Kim", [True, True, False]), ("Lee", [True, False, False])):
        for pair, answer in zip([("2", "1"), ("2", "2"), ("5", "2")], found, strict=True):
            note, item = keys(sheet.exam, *pair)
            log.add(note, [Mark(item, answer, None if answer else [])], "blind", rater, None, "double")
    publish(sheet, log, out)
    assert "differed on 1. Kappa between raters is 0.40; between the model" in notescore("evaluate", folder, out).stdout
