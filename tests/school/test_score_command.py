import shutil
import subprocess
import sys
from dataclasses import replace

import polars as pl
import pytest

from notescore_core.demo.writer import write_demo_exam
from notescore_core.errors import InputError
from notescore_core.exam.home import Home
from notescore_core.exam.reader import read_exam
from notescore_core.grades.marking import live_grader_adds
from notescore_core.grades.scored import ModelUsed, Scored, read_record
from notescore_core.model.onnx.export import export_graph
from notescore_pipeline.registry.exports import Resolved, export_model
from notescore_pipeline.registry.tracking import Tracker
from tests.school.exams import (
    FEATURES,
    decide,
    files_of,
    keys,
    notescore,
    read_table,
    sure_model,
    write_exam,
    write_table,
)


@pytest.fixture(scope="module")
def model(tiny_bert, tmp_path_factory):
    exam = read_exam(write_exam(tmp_path_factory.mktemp("exam")))
    return sure_model(tiny_bert, tmp_path_factory.mktemp("model"), exam, found=False)


def test_a_folder_scores_with_no_home_and_no_heavy_imports(folder, model, out, tmp_path):
    model = shutil.copytree(model, tmp_path / "model")
    export_graph(model, model)  # as a released model has it
    write_table(folder / "test.csv", "id,case_num,pn_num,feature_num", [("00005_002", "A", "5", "2")])
    program = (
        "import sys; from notescore_pipeline.cli import app; app(standalone_mode=False); "
        "assert not {'torch', 'dagster', 'mlflow', 'flask'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", program, "score", folder, "--out", out, "--model", model], check=True)
    assert Home.find(folder) is None
    assert (out / "submission.csv").read_bytes() == b"id,location\n00005_002,\n"
    assert [row["pending"] for row in read_table(out / "totals.csv")] == ["0", "0", "0", "1", "0"]  # the empty note
    assert len(read_table(out / "items.csv")) == 8 and len(list(out.glob("students/*.html"))) == 3


def test_a_draft_is_recorded_and_all_goes_to_review_but_what_faculty_decided(folder, log, model, out, tmp_path):
    export_model(Resolved("3", model, draft=True), tmp_path / "draft")
    decide(log, read_exam(folder), "2", "1", "chest pain")
    result = notescore("score", folder, "--out", out, "--model", tmp_path / "draft", "--no-reports")
    assert "DRAFT" in result.stderr
    record = read_record(out)
    assert (record["model"]["version"], record["pending"]) == ("3", 7)
    assert Tracker(Home.open(folder)).client.get_run(record["mlflow_run"]).data.params["model_version"] == "3"
    assert not list(out.rglob("*.html"))


def test_other_notes_are_scored_in_place_of_the_exams(folder, model, out, tmp_path, monkeypatch):
    monkeypatch.setenv("NOTESCORE_LIVE_ENCODER", str(out / "none"))  # the model alone: the tests' encoder is random
    write_table(tmp_path / "late.csv", "pn_num,case_num,pn_history", [("2", "A", "late")])
    write_exam(folder, labels=[("2", "1", "0 10")])  # of another text under the same id
    notescore("score", folder, tmp_path / "late.csv", "--out", out, "--model", model)
    assert [(row["pn_num"], row["points"]) for row in read_table(out / "totals.csv")] == [("2", "0.0")]


def test_refusals_write_nothing(folder, model, out):
    with pytest.raises(InputError, match="notescore run"):
        notescore("score", folder, "--out", out, "--model", "champion")
    with pytest.raises(InputError, match="goes with --final"):
        notescore("score", folder, "--out", out, "--model", model, "--reason", "late")
    with pytest.raises(InputError, match="read as notes"):
        notescore("score", folder, "--out", folder / "incoming/grades", "--model", model)
    with pytest.raises(InputError, match="await review"):
        notescore("score", folder, "--out", out, "--model", model, "--final")
    assert not out.exists() and Home.find(folder) is None


@pytest.mark.parametrize("mistake", ["left out", "mistyped", "another", "emptied"])
def test_reviewed_grades_are_not_scored_again_without_their_decisions(folder, model, out, tmp_path, mistake):
    home = Home.open(folder, tmp_path / "home")
    score = "score", folder, "--out", out, "--model", model, "--no-reports"
    decide(home.log, read_exam(folder), "2", "1", "chest pain")
    notescore(*score, "--home", home.root)
    before, given = files_of(out), {"left out": [], "emptied": ["--home", home.root]}.get(mistake)
    given = ["--home", tmp_path / "hone"] if given is None else given
    if mistake == "another":
        for words in ("", "pain"):
            decide(Home.open(folder, tmp_path / "hone").log, read_exam(folder), "5", "1", words)
    if mistake == "emptied":
        home.decisions_file.write_bytes(b"")
    for command in (score, (*score, "--final", "--reason", "late"), ("evaluate", folder, out)):
        with pytest.raises(InputError, match="decision"):
            notescore(*command, *given)
    assert files_of(out) == before


def test_final_keeps_to_the_model_that_was_reviewed(folder, model, out, tmp_path):
    export_model(Resolved("3", model, draft=False), tmp_path / "reviewed")
    notescore("score", folder, "--out", out, "--model", tmp_path / "reviewed", "--no-reports")
    answers = out / "scoring-data/answers.parquet"
    Scored.load(out).answers.with_columns(found=True).write_parquet(answers)  # as if other weights had scored them
    with pytest.raises(InputError, match="8 answers differ from those of model 3"):
        notescore("score", folder, "--out", out, "--final", "--no-reports")
    result = notescore("score", folder, "--out", out, "--final", "--reason", "late", "--no-reports")
    assert read_record(out)["model"]["version"] == "3" and "Overruled by --reason: 8 answers" in result.stderr


def test_with_no_home_the_folder_shows_that_marks_would_move(folder, model, out):
    score = "score", write_exam(folder, labels=[("2", "1", "0 10")]), "--out", out, "--model", model, "--no-reports"
    notescore(*score)
    shutil.rmtree(folder / "notescore")
    write_exam(folder, features=[("2", *FEATURES[0][1:]), ("1", *FEATURES[1][1:]), FEATURES[2]])
    with pytest.raises(InputError, match="notescore confirm"):
        notescore(*score)


def deciders(out):
    return {(row["pn_num"], row["feature_num"]): row["decided_by"] for row in read_table(out / "items.csv")}


def test_a_bare_exam_is_scored_by_the_live_grader_without_torch(folder, out):
    program = (
        "import sys; from notescore_pipeline.cli import app; app(standalone_mode=False); "
        "assert not {'torch', 'dagster', 'mlflow'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", program, "score", folder, "--out", out], check=True)
    assert not (folder / "notescore").exists() and set(deciders(out).values()) == {"live"}
    assert read_record(out)["pending"] == 8 and ">by faculty<" not in next(out.glob("students/*.html")).read_text(
        "utf-8"
    )
    found = {row["pn_num"]: row["evidence"] for row in read_table(out / "items.csv") if row["feature_num"] == "1"}
    assert "chest pain" in found["2"]


def test_live_grades_are_made_final_and_opened_again(folder, log, out):
    exam, score = read_exam(folder), ("score", folder, "--out", out, "--no-reports")
    notescore(*score)
    with pytest.raises(InputError, match="30 random items marked blind"):
        notescore(*score, "--final")
    for note, item in deciders(out):
        decide(log, exam, note, item, None if item == "1" else "")
    notescore(*score, "--final")
    assert read_record(out)["final"]["overruled"] == [] and (out / "final/decisions.csv").exists()
    assert "0 would change" in notescore(*score).stderr
    decide(log, exam, "2", "1", "")
    assert "1 would change" in notescore(*score).stderr


def test_a_reworded_item_falls_to_the_live_grader(folder, model, out):
    write_exam(folder, features=[("1", "A", "Pain in chest", "1"), *FEATURES[1:]])
    notescore("score", folder, "--out", out, "--model", model, "--no-reports")
    assert {(item, who) for (_, item), who in deciders(out).items()} == {("1", "live"), ("2", "model"), ("3", "model")}


def test_the_live_grader_joins_a_model_only_for_marks_that_are_new_to_it(folder, log, model, out, tmp_path):
    model, exam = shutil.copytree(model, tmp_path / "model"), read_exam(folder)
    record = exam.notes.filter(pn_num="2").select(
        "note_key", kind=pl.lit("label"), marked=pl.lit([keys(exam, "2", "1")[1]])
    )
    record.write_parquet(model / "trained_on.parquet")
    score = "score", folder, "--out", out, "--model", model, "--no-reports"
    write_exam(folder, labels=[("2", "1", "0 10")])
    notescore(*score)
    alone, submission = Scored.load(out), (out / "submission.csv").read_bytes()
    decide(log, exam, "5", "2", "")  # on the model's own answer
    notescore(*score)
    assert Scored.load(out).standing is None
    write_exam(folder, labels=[("2", "1", "0 10"), ("2", "2", "[]")])
    notescore(*score)
    both = Scored.load(out)
    assert alone.standing is None and both.standing["marked"] == 3
    assert not both.answers["confidence"].equals(alone.answers["confidence"])
    assert both.unaided.select(alone.answers.columns).equals(alone.answers)
    assert (out / "submission.csv").read_bytes() == submission


def test_a_model_scores_alone_where_the_encoder_cannot_be_had(folder, log, model, out, monkeypatch):
    monkeypatch.setenv("NOTESCORE_LIVE_ENCODER", str(out / "no such folder"))
    write_exam(folder, labels=[("2", "1", "0 10")])
    assert "scores alone" in notescore("score", folder, "--out", out, "--model", model, "--no-reports").stderr
    with pytest.raises(InputError, match="NOTESCORE_LIVE_ENCODER"):
        notescore("score", folder, "--out", out, "--model", "live")


@pytest.mark.parametrize(("whole_notes", "joins"), [(True, False), (False, True)])
def test_the_live_grader_stays_beside_a_model_that_learned_from_single_pairs(tmp_path, log, whole_notes, joins):
    write_demo_exam(tmp_path / "demo", labelled=45, unlabelled=0)
    exam = read_exam(tmp_path / "demo")
    exam = exam if whole_notes else replace(exam, labels=exam.labels.unique("note_key"))
    record = exam.labels.group_by("note_key").agg(marked="feature_key").with_columns(kind=pl.lit("label"))
    record.write_parquet(tmp_path / "trained_on.parquet")
    assert live_grader_adds(exam, ModelUsed(None, str(tmp_path), draft=False), log) == joins
