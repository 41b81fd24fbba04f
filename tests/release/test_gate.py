from dataclasses import replace
from itertools import pairwise

import polars as pl
import pytest

from notescore_core.exam.exam import SPANS
from notescore_core.lineage.gate import TOLERANCE, Contender, judge
from notescore_core.metrics.bootstrap import gain_interval, holm, interval, loss_p_value
from tests.release.made_up import misses, predictions


@pytest.fixture
def contender(exam):
    def contender(missed, version="1"):
        missed = missed if isinstance(missed, set) else misses(exam, missed)
        return Contender(version, predictions(exam, missed), {feature.key: 10 for feature in exam.features}, True)

    return contender


def only(findings):
    (finding,) = findings
    return finding


def test_a_better_or_equal_challenger_passes(exam, contender):
    for share in 0.05, 0.1:
        verdict = judge(exam, contender(share), contender(0.1))
        assert not verdict.objections + verdict.doubts


@pytest.mark.parametrize("located", [True, False])
def test_equal_models_pass_whatever_their_luck_and_worse_ones_are_refused(exam, contender, located):
    champion = contender(misses(exam, 0.1, seed=101))
    equal, worse = ([contender(misses(exam, share, seed=seed)) for seed in range(20)] for share in (0.1, 0.25))
    if not located:
        exam = replace(exam, labels=exam.labels.with_columns(spans=pl.lit(None, SPANS)))
    verdicts = [judge(exam, challenger, champion) for challenger in equal]
    losses = [each.figures["champion"]["rival_f1"] - each.figures["champion"]["challenger_f1"] for each in verdicts]
    assert not located or sum(loss > TOLERANCE for loss in losses) >= 5
    assert sum(bool(each.objections + each.doubts) for each in verdicts) <= 1
    assert all("clearly under the champion" in judge(exam, each, champion).objections[0] for each in worse)


def test_a_large_loss_that_may_be_chance_is_left_to_a_person(exam, contender):
    unlucky = exam.labels.join(exam.notes.head(4), on="note_key", how="semi").select("note_key", "feature_key")
    verdict = judge(exam, contender(set(unlucky.rows())), contender(0))
    assert not verdict.objections
    assert "well under the champion" in only(verdict.doubts)


def test_a_challenger_that_is_better_overall_but_worse_on_one_case_is_refused(exam, contender):
    verdict = judge(exam, contender(misses(exam, 0.2, ["1"])), contender(misses(exam, 0.4, ["0", "2"])))
    assert verdict.figures["champion"]["challenger_f1"] > verdict.figures["champion"]["rival_f1"]
    assert "worse on case 1" in only(verdict.objections)


def test_small_losses_do_not_add_up(exam, contender):
    nights = [contender(0.005 * night, str(night)) for night in range(6)]
    assert not any(judge(exam, later, earlier).objections for earlier, later in pairwise(nights))
    verdict = judge(exam, nights[-1], nights[-2], [contender(0.5, "9"), *nights[:-2]])
    assert "clearly under the best earlier champion, version 0" in only(verdict.objections)


def test_only_pairs_that_both_held_out_count(exam, contender):
    champion = contender(0)
    champion = replace(champion, out_of_fold=champion.out_of_fold.filter(pl.col("fold") > 0))
    elsewhere = predictions(exam).filter(pl.col("fold") == 0).select("note_key", "feature_key")
    verdict = judge(exam, contender(set(elsewhere.rows())), champion)
    assert not verdict.objections
    assert verdict.figures["champion"]["notes"] == 40


def test_todays_labels_decide_and_review_labels_do_not(exam, contender):
    missed = misses(exam, 0.1)
    corrected = predictions(exam, missed).select("note_key", "feature_key", "found", "spans", source=pl.lit("file"))
    challenger, champion = contender(missed), contender(0)
    assert judge(exam, challenger, champion).objections
    assert judge(replace(exam, labels=corrected), champion, challenger).objections

    reviewed = pl.Series([pair in missed for pair in corrected.select("note_key", "feature_key").rows()])
    agreeing = corrected.with_columns(source=pl.when(reviewed).then(pl.lit("review")).otherwise("source"))
    assert not judge(replace(exam, labels=agreeing), champion, challenger).objections


@pytest.mark.parametrize(("notes", "doubted"), [(0, True), (29, True), (30, False)])
def test_few_shared_notes_leave_it_to_a_person(exam, contender, notes, doubted):
    labels = exam.labels.join(exam.notes.head(notes), on="note_key", how="semi")
    verdict = judge(replace(exam, labels=labels), contender(0.5), contender(0))
    assert (bool(verdict.doubts), bool(verdict.objections)) == (doubted, not doubted)


def test_a_leak_is_refused(exam, contender):
    assert "leakage" in only(judge(exam, replace(contender(0), leakage_passed=False), contender(0.1)).objections)


def test_a_lost_feature_is_refused_unless_the_rubric_dropped_it(exam, contender):
    champion, key = contender(0.1), exam.features[0].key
    others = {other: 10 for other in champion.examples if other != key}
    for examples in others, {**others, key: 0}:
        challenger = replace(contender(0), examples=examples)
        assert "lost 1 of" in only(judge(exam, challenger, champion).objections)
        assert not judge(replace(exam, rubric=exam.rubric.slice(1)), challenger, champion).objections


def test_a_first_model_must_beat_the_keyword_matcher(exam, contender):
    assert not judge(exam, contender(0.02), None).objections
    assert "does not beat a keyword matcher" in only(judge(exam, contender(0.9), None).objections)
    assert "No held-out note" in only(judge(replace(exam, labels=exam.labels.clear()), contender(0), None).objections)


def test_holm_matches_a_worked_example():
    assert holm({"a": 0.01, "b": 0.04, "c": 0.03, "d": 0.6}) == pytest.approx(
        {"a": 0.04, "b": 0.09, "c": 0.09, "d": 0.6}
    )


def counts(tp, fn, pairs_a_note=1):
    notes = pl.DataFrame({"note_key": [f"{i:03}" for i in range(len(tp))], "tp": tp, "fp": 0, "fn": fn})
    return pl.concat([notes] * pairs_a_note)


def test_the_bootstrap_resamples_notes_and_pairs_the_systems():
    tp = [i % 10 for i in range(100)]
    noisy, slightly_better = counts(tp, [10 - x for x in tp]), counts([x + 1 for x in tp], [9 - x for x in tp])
    assert interval(noisy) == pytest.approx(interval(counts(tp, [10 - x for x in tp], pairs_a_note=20)))
    assert interval(noisy)[1] > interval(slightly_better)[0]
    assert gain_interval(slightly_better, noisy.reverse())[0] > 0
    assert loss_p_value(noisy, slightly_better) < 0.001
    assert loss_p_value(noisy, noisy) == 1


def test_one_note_proves_nothing():
    assert interval(counts([5], [5])) is None
    assert loss_p_value(counts([5], [5]), counts([10], [0])) == 0.5


@pytest.mark.parametrize(("ours", "theirs", "refused"), [(120, 60, True), (70, 60, False), (120, None, False)])
def test_a_challenger_that_credits_clearly_more_wrong_statements_is_refused(exam, contender, ours, theirs, refused):
    def crediting(count):
        tally = {"negated": {"statements": 300, "model": count}, "right": {"statements": 50, "model": 50}}
        return replace(contender(0.1), near_misses=tally if count else {})

    objections = judge(exam, crediting(ours), crediting(theirs)).objections
    assert ["40% of wrong statements" in objection for objection in objections] == [True] * refused
