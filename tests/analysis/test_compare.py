import json

import polars as pl
import pytest
from sklearn.metrics import cohen_kappa_score

from notescore_core.errors import InputError
from notescore_core.exam.decisions import Mark
from notescore_core.exam.exam import PAIR
from notescore_pipeline.analysis import compare, experiments
from tests.lineage.helpers import read_rows, write_rows
from tests.release.made_up import misses, predictions
from tests.school.exams import notescore


def test_a_loss_in_one_case_is_found_there_and_measured_as_the_textbooks_do(home, exam, experiment):
    missed = misses(exam, 0.3, cases=["1"])
    worse = predictions(exam, missed)
    a, b = experiment(predictions(exam)), experiment(worse, train={"epochs": 2}, name="other")
    compared = compare(home.exam_folder, a, b)

    assert compared.verdict == "Experiment e1 is better than experiment e2, on character F1, kappa and points."
    assert compared.settings == {"train.epochs": (None, 2)} and not compared.remarks
    both = exam.labels.join(worse, on=PAIR).join(exam.rubric, on="feature_key")
    lost = both.filter(pl.col("found") != pl.col("found_right"))
    sizes = [sum(end - start for spans in each["spans"].to_list() for start, end in spans) for each in (both, lost)]
    f1 = 2 * (sizes[0] - sizes[1]) / (2 * sizes[0] - sizes[1])
    kappa, points = cohen_kappa_score(both["found"], both["found_right"]), lost["points"].sum() / 60
    assert compared.overall["difference"].to_list() == pytest.approx([f1 - 1, kappa - 1, points])
    assert compared.overall["b"].to_list() == pytest.approx([f1, kappa, points])
    assert compared.cases.filter(pl.col("high") < 0)["case_num"].to_list() == ["1", "1"]
    moved = compared.items.filter(pl.col("difference") > 0, figure="points_off")
    assert dict(moved.select("feature_num", pl.col("difference") * pl.col("notes")).rows()) == pytest.approx(
        dict(lost.group_by("feature_num").agg(pl.sum("points")).rows())
    )

    printed = notescore("compare", home.exam_folder, b, a).stdout
    assert printed.startswith(compared.verdict) and "train.epochs: 2 -> none" in printed
    as_json = json.loads(notescore("compare", home.exam_folder, a, b, "--json").stdout)
    assert as_json["cases"] == compared.cases.to_dicts()
    assert experiments(home.exam_folder)["name", "settings"].rows() == [(a, "train.epochs=none"), (b, "train.epochs=2")]


def test_other_errors_of_the_same_number_are_no_difference(home, exam, experiment):
    missed = sorted(misses(exam, 0.2))
    a, b = (experiment(predictions(exam, set(missed[half::2]))) for half in (0, 1))
    assert compare(home.exam_folder, a, b).verdict.startswith("Neither is clearly better")
    assert compare(home.exam_folder, a, a).verdict.startswith("There is no difference")


def test_better_words_for_worse_decisions_are_a_trade(home, exam, experiment):
    clipped = predictions(exam).with_columns(pl.col("spans").list.head(0))
    a, b = experiment(clipped), experiment(predictions(exam, misses(exam, 0.2)))
    verdict = "It is a trade: experiment e2 is better on character F1, and experiment e1 on kappa and points."
    assert compare(home.exam_folder, a, b).verdict == verdict


def test_sides_from_other_notes_marks_and_rubrics_meet_on_what_they_share_today(home, exam, experiment):
    folder, answers = home.exam_folder, predictions(exam, misses(exam, 0.1))
    a = experiment(answers.join(exam.notes.head(4), on="note_key", how="anti"))
    dropped = exam.rubric["feature_num"][0]
    for name in "features.csv", "train.csv":
        write_rows(folder / name, [row for row in read_rows(folder / name) if row["feature_num"] != dropped])
    write_rows(folder / "train.csv", read_rows(folder / "train.csv")[:-2])
    b = experiment(predictions(home.read_exam()))
    compared = compare(folder, a, b)
    assert compared.overall["notes"][0] == 56
    assert dropped not in compared.items["feature_num"]
    assert compared.remarks == [
        "Left out: notes that only experiment e2 was tested on (4).",
        "Left out: items that only experiment e1 was tested on (1).",
        "They learned from different marks, on 2 of their items. Today's marks measure both.",
    ]

    blind = predictions(exam, misses(exam, 1))
    few, none = (experiment(blind.join(exam.notes.head(count), on="note_key", how="semi")) for count in (7, 4))
    assert compare(folder, few, a).verdict.startswith("Too few notes to tell")
    with pytest.raises(InputError, match="Nothing that is marked today was held out by both"):
        compare(folder, none, a)


def test_siding_with_a_model_in_review_does_not_help_it(home, exam, experiment):
    missed = misses(exam, 0.2)
    a, b = experiment(predictions(exam)), experiment(predictions(exam, missed))
    before = compare(home.exam_folder, a, b).overall
    home.log.add_all([(note, Mark(item, False, [])) for note, item in missed], "review", "Ada", b, "recheck")
    assert compare(home.exam_folder, a, b).overall.equals(before)


def test_an_unknown_name_gets_the_known_ones(home, exam, experiment):
    with pytest.raises(InputError, match="no version or experiment yet"):
        compare(home.exam_folder, 1, 2)
    experiment(predictions(exam))
    for name in "e2", 1, "champion", "../e1":
        with pytest.raises(InputError, match="The newest are e1;"):
            compare(home.exam_folder, "e1", name)
