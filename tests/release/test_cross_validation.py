import json
from dataclasses import replace

import polars as pl
import pytest

from notescore_core.config.recipe import Recipe
from notescore_core.lineage.cross_validation import cross_validate
from notescore_core.metrics.breakdown import by_feature
from notescore_core.reports.cv_report import cv_report_html
from notescore_core.reports.verdict import verdict
from tests.release.made_up import folds_of, misses, scores

CURVES = {"MLM": [(1, 3.0)], "mlm, fold 0": [(step, 1 / step) for step in range(1, 500)], "mlm, fold 1": [(1, 0.0)]}


def report_of(result, exam, control=True, **leakage):
    leakage = {"passed": True, "problems": [], "read_by_mlm": 0, **leakage}
    recipe = Recipe(name="test", encoder="tiny", control=control, pseudo={"start": "teacher"}).model_dump(mode="json")
    report = json.loads(json.dumps({**result.report, "leakage": leakage, "recipe": recipe}, allow_nan=False))
    return {**report, "verdict": verdict(report, exam)}


def page(result, exam, quoting=True, **leakage):
    return cv_report_html(report_of(result, exam, **leakage), exam, result.predictions if quoting else None, CURVES)


@pytest.mark.parametrize(
    ("last_misses", "threshold", "final"),
    [(0.1, None, "pseudo"), (0.204, None, "pseudo"), (0.5, None, "mlm"), (0.5, 0.5, "pseudo")],
)
def test_the_last_stage_is_final_unless_it_is_clearly_worse(exam, last_misses, threshold, final):
    stages = {"mlm": scores(exam, misses(exam, 0.2)), "pseudo": scores(exam, misses(exam, last_misses))}
    result = cross_validate(exam, folds_of(exam), stages, threshold)
    assert result.report["final"] == final
    figures = result.report["stages"]
    low, high = figures["pseudo"]["gain"]["interval"]
    assert low <= figures["pseudo"]["char_f1"] - figures["mlm"]["char_f1"] <= high
    assert result.predictions["found"].sum() == round(figures[final]["found_recall"] * figures[final]["positives"])


def test_a_folds_own_labels_do_not_change_its_predictions(exam):
    folds, stages = folds_of(exam), {"plain": scores(exam, misses(exam, 0.2), high=0.45)}
    own = pl.col("note_key").is_in(folds.filter(fold=0)["note_key"].to_list())
    erased = exam.labels.with_columns(
        pl.col("found") & ~own, spans=pl.when(own).then(pl.col("spans").list.head(0)).otherwise("spans")
    )
    before, after = (cross_validate(e, folds, stages, None).predictions for e in (exam, replace(exam, labels=erased)))
    assert before.filter(own).equals(after.filter(own))
    assert not before.filter(~own).equals(after.filter(~own))


def test_review_labels_and_bridging_notes_change_nothing(exam):
    folds, stages = folds_of(exam), {"plain": scores(exam, misses(exam, 0.2))}
    folds = folds.with_columns(fold=pl.when(pl.int_range(pl.len()) < 2).then(-1).otherwise("fold"))
    checked = pl.col("feature_key") == exam.features[0].key
    without = replace(exam, labels=exam.labels.filter(~checked))
    reviewed = replace(
        exam, labels=pl.concat([without.labels, exam.labels.filter(checked).with_columns(source=pl.lit("review"))])
    )
    a, b = (cross_validate(e, folds, stages, None) for e in (without, reviewed))
    assert b.report["left_out"] == {"review_labels": 20, "notes": 2}
    assert {**a.report, "left_out": None} == {**b.report, "left_out": None}
    assert a.calibration == b.calibration
    assert b.predictions["note_key"].n_unique() == 58


@pytest.mark.parametrize(
    "kept",
    [
        pl.col("pn_num").cast(int) < 10,
        pl.col("pn_num") == "0",
        pl.col("case_num") != "1",
        (pl.col("fold") > 0) | ~pl.col("found"),
        ~pl.col("found"),
        pl.lit(False),
    ],
    ids=["ten notes", "one note", "a case without labels", "a fold without positives", "no positives", "no labels"],
)
def test_little_data_still_gives_a_report(exam, kept):
    labels = exam.labels.join(exam.notes, on="note_key").join(folds_of(exam), on="note_key").filter(kept)
    small = replace(exam, labels=labels.select(exam.labels.columns))
    folds = folds_of(exam).join(labels, on="note_key", how="semi")
    result = cross_validate(small, folds, {"plain": scores(exam), "pseudo": scores(exam)}, None)
    assert result.report["stages"]["pseudo"]["char_f1"] == (1 if labels["found"].any() else None)
    assert [case["notes"] > 0 for case in result.report["cases"]] == [c in labels["case_num"] for c in "012"]
    assert "Cross-validation report" in page(result, small)


def test_the_page_marks_errors_escapes_notes_and_loads_nothing(exam):
    markup = "<script>alert(1)</script>"
    exam = replace(exam, notes=exam.notes.with_columns(pl.col("pn_history") + markup))
    result = cross_validate(exam, folds_of(exam), {"plain": scores(exam, misses(exam, 0.2))}, None)
    html = page(result, exam, passed=False, problems=["fold 1 trained on 2 held-out notes"])
    assert html.count("&lt;script&gt;alert(1)") == 6
    assert html.count('<mark class="gold">') > 6
    assert "fold 1 trained on 2 held-out notes" in html
    assert not any(outside in html for outside in ("<script", "http:", "https:", "src="))
    assert "alert(1)" not in page(result, exam, quoting=False)


@pytest.mark.parametrize(
    ("missed", "fitness", "worth"),
    [
        (0.02, "good enough to grade", "helps"),
        (0.204, "drafts only", "no clear gain"),
        (0.4, "drafts only", "does harm"),
    ],
)
def test_the_verdict_says_whether_to_trust_the_model_and_what_pseudo_labels_add(exam, missed, fitness, worth):
    shares = {"plain": 0.5, "control": 0.2, "pseudo": missed}
    stages = {name: scores(exam, misses(exam, share)) for name, share in shares.items()}
    result = cross_validate(exam, folds_of(exam), stages, None)
    first, second, _ = report_of(result, exam)["verdict"]
    assert fitness in first
    assert worth in second and "as much training" in second
    assert ("pseudo.rounds=0" in second) == (worth != "helps")
    assert "a shorter training" in report_of(result, exam, control=False)["verdict"][1]
    assert page(result, exam).index(fitness) < page(result, exam).index('class="tiles"')


def test_the_verdict_does_not_advise_against_a_stage_on_too_few_notes(exam):
    stages = {"plain": scores(exam, misses(exam, 0.2)), "pseudo": scores(exam, misses(exam, 0.19, seed=1))}
    second = report_of(cross_validate(exam, folds_of(exam), stages, None), exam)["verdict"][1]
    assert "too few to tell" in second and "pseudo.rounds=0" not in second


def test_marks_without_words_get_a_verdict_too(exam):
    wordless = replace(exam, labels=exam.labels.with_columns(spans=pl.when(~pl.col("found")).then("spans")))
    result = cross_validate(wordless, folds_of(exam), {"plain": scores(exam)}, None)
    assert "good enough to grade" in report_of(result, wordless)["verdict"][0]


def test_an_items_cost_is_what_its_errors_move_the_totals_by():
    rubric = pl.DataFrame(
        [("big", 5.0, None, None), ("one", 1.0, "g", 1.0), ("or other", 1.0, "g", 1.0), ("penalty", -2.0, None, None)],
        ["feature_key", "points", "group", "group_max"],
        orient="row",
    ).with_columns(feature_num="feature_key", case_num=pl.lit("0"))
    counts = pl.DataFrame(
        {
            "note_key": [*"aaaabbbb"],
            "feature_key": rubric["feature_key"].to_list() * 2,
            "gold": [True, True, False, False, True, False, False, False],
            "predicted": [False, True, True, False, True, False, True, True],
        }
    ).with_columns(tp=0, fp=0, fn=0)
    costs = [(row["points_given"], row["points_withheld"]) for row in by_feature(counts, rubric)]
    assert costs == [(0, 250), (0, 0), (50, 0), (0, 100)]  # in the first note the group was at its cap already
