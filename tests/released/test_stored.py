"""What commit 9f19fc2 left on disk opens whole and gives the same grades. make.py made the archive."""

import json
import tarfile
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from notescore_core import Scorer
from notescore_core.exam.decisions import Decisions
from notescore_core.exam.home import Home
from notescore_core.reports.publishing import publish_again
from notescore_pipeline.registry.versions import Registry
from tests.school.exams import files_of, notescore

ITEM_GRADES = ["pn_num", "case_num", "feature_num", "found", "points", "evidence", "location", "decided_by"]


@pytest.fixture
def school(tmp_path, monkeypatch):
    """`exam` with its home, the exported `model`, reviewed `grades`, and the same grades made `final`."""
    with tarfile.open(Path(__file__).with_name("9f19fc2.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def table(path):
    return pl.read_csv(path, infer_schema=False)


def succeeds(*arguments):
    result = notescore(*arguments)
    assert result.exit_code == 0, result.output
    return result


def assert_same_grades(now, then):
    assert_frame_equal(table(now / "items.csv")[ITEM_GRADES], table(then / "items.csv")[ITEM_GRADES])
    assert_frame_equal(table(now / "totals.csv").drop("pending"), table(then / "totals.csv").drop("pending"))
    assert (now / "submission.csv").read_bytes() == (then / "submission.csv").read_bytes()


@pytest.mark.parametrize("model", ["champion", "model", "final/final/model"])
def test_the_models_and_the_decisions_give_the_same_grades(school, model):
    succeeds("score", "exam", "--out", "again", "--model", model)
    assert_same_grades(school / "again", school / "final")
    assert set(table("again/items.csv")["decided_by"]) == {"file", "blind", "review", "model"}


@pytest.mark.usefixtures("tiny_live_encoder")
def test_an_old_version_is_listed_compared_and_evaluated(school):
    assert succeeds("experiments", "exam").stdout.splitlines()[1].startswith("1 ")
    assert "There is no difference" in succeeds("compare", "exam", "1", "champion").stdout
    assert "version 1 differs from" in succeeds("errors", "exam", "1").stdout
    assert "cross-validated answers of version 1" in succeeds("evaluate", "exam", "1").stdout


def test_an_exported_model_scores_from_python(school):
    then = pl.read_csv("final/items.csv").filter(decided_by="model")
    notes = table("exam/patient_notes.csv")
    now = Scorer.load("model").score(notes).with_columns(pl.col("pn_num", "feature_num").cast(pl.Int64))
    now = now.join(then, on=["pn_num", "feature_num"], how="semi", maintain_order="left")
    assert now["location"].to_list() == then["location"].fill_null("").to_list()
    assert now["confidence"].to_list() == pytest.approx(then["confidence"].to_list(), abs=1e-3)


def test_a_folder_of_scores_is_written_again_and_evaluated_without_its_model(school):
    before = {name: table(f"grades/{name}") for name in ("items.csv", "totals.csv", "submission.csv")}
    publish_again(Decisions(Home.open(school / "exam").decisions_file), school / "grades")
    for name, then in before.items():
        assert_frame_equal(table(f"grades/{name}")[then.columns], then)
    assert not list(school.glob("grades/**/*.edited-*"))

    then = json.loads(Path("evaluation.json").read_text(encoding="utf-8"))
    now = json.loads(succeeds("evaluate", "exam", "grades", "--json").stdout)
    for name in ("char_f1", "found_f1", "kappa", "notes", "pairs", "held_out", "coverage"):
        assert now[name] == then[name]
    for name in ("weighted_kappa", "mean_difference"):
        assert now["agreement"]["totals"][name] == pytest.approx(then["agreement"]["totals"][name])


def test_final_grades_stay_as_they_are_and_nothing_would_change(school):
    before = files_of(school / "final")
    assert "0 would change" in succeeds("score", "exam", "--out", "final").stderr
    after = files_of(school / "final")
    assert {name for name in after if after[name] != before.get(name)} == {"changes.csv", "scoring-data/files.json"}
    assert table("final/changes.csv").is_empty()


def test_the_champion_keeps_its_history(school):
    registry = Registry(Home.open(school / "exam"))
    assert (registry.aliases(), registry.succession()) == ({"champion": "1"}, ["1"])
    assert "a test needs a champion" in str(registry.get("1").tags)


def test_the_home_trains_again_and_final_grades_keep_to_the_model_that_was_reviewed(school):
    quicker = "--set", f"encoder={school / 'encoder'}", "--set", "train.epochs=1", "--set", "pseudo.rounds=0"
    succeeds("run", "exam", *quicker)
    succeeds("promote", "exam", "2", "--force", "--reason", "newer")
    assert Registry(Home.open(school / "exam")).succession() == ["1", "2"]

    assert "add --model 1" in succeeds("score", "exam", "--out", "final").stderr
    assert not table("final/changes.csv").is_empty()
    succeeds("score", "exam", "--out", "grades", "--final", "--reason", "late", "--who", "lead")
    assert_same_grades(school / "grades", school / "final")
    then = table("final/final/decisions.csv")
    assert_frame_equal(table("grades/final/decisions.csv")[then.columns], then)
