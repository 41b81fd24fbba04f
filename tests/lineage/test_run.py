import json
from types import SimpleNamespace

import dagster as dg
import polars as pl
import pytest

from notescore_core.demo.writer import write_demo_exam
from notescore_core.errors import NotescoreError
from notescore_core.exam.home import Home
from notescore_core.lineage import labelling, models
from notescore_core.lineage.gate import Verdict
from notescore_core.lineage.plan import Plan
from notescore_core.lineage.snapshot import SOURCES, Snapshot
from notescore_core.lineage.split import TRAINED_ON
from notescore_core.lineage.stages import STAGES
from notescore_core.parquet import read_table
from notescore_core.training.loop import train
from notescore_pipeline.defs.assets import ASSETS
from notescore_pipeline.defs.resources import Lineage, open_instance
from notescore_pipeline.recipe_files import resolve_recipe
from notescore_pipeline.registry.promotion import decided
from notescore_pipeline.registry.tracking import Tracker
from notescore_pipeline.registry.versions import Registry
from notescore_pipeline.runner.driver import is_released, screen
from notescore_pipeline.runner.refresh import housekeeping
from notescore_pipeline.runner.run_requests import Request, materialize
from tests.lineage.helpers import (
    deliver,
    failed_checks,
    notescore,
    plan_of,
    quick,
    read_rows,
    small_exam,
    stages_made,
    stored,
    unsynced,
    write_rows,
)

TRAINING = {"mlm_checkpoint", "fold_model", "pair_teacher", "refined_model", "release_weights"}


def test_every_asset_and_partition_is_materialized_and_checked(first_run):
    plan = plan_of(first_run)
    with open_instance(plan.home) as instance:
        events = instance.get_latest_materialization_events([key for asset in ASSETS for key in asset.keys])
        assert len(events) == 13
        assert all(events.values())
        assert instance.get_materialized_partitions(dg.AssetKey("pseudo_labels")) == {
            f"{fold}|{shard}" for fold in "01" for shard in ("s000", "s001")
        }
        report = events[dg.AssetKey("cv_report")].asset_materialization
        assert report.tags["dagster/data_version"] == plan.cv_report.key
    # Two epochs teach a random encoder nothing.
    assert failed_checks(plan.home) == {"passed_the_gate"}
    assets = [name for name, stage in STAGES.items() if stage.asset]
    assert all(output.done for name in assets for output in plan.outputs_of(name).values())


def test_reading_a_plan_writes_nothing_and_names_what_a_run_then_makes(first_run, tmp_path):
    def files():
        return {path: path.stat().st_mtime_ns for path in home.root.rglob("*")}

    home, made = Home.open(small_exam(tmp_path / "exam")), plan_of(first_run)
    plan = Plan(Snapshot.take(home, home.read_exam()), made.recipe)
    before = files()
    assert [output.name for output in plan.outputs] == [output.name for output in made.outputs]
    assert files() == before


def test_screening_makes_one_fold_from_the_stages_that_are_there(trained):
    before, home = stored(trained), Home.open(trained)
    plan = screen(home, resolve_recipe(home, None, ["train.epochs=1"]), "refined_model")
    assert stages_made(trained, before) == ["fold_model", "pseudo_labels", "pseudo_labels", "refined_model"]
    assert [model.done for model in plan.refined_models] == [True, False]


def test_mlflow_and_dagster_runs_point_to_each_other(first_run):
    plan = plan_of(first_run)
    tracker = Tracker(plan.home)
    runs = {run.info.run_name: run for run in tracker.client.search_runs([tracker.store.experiment_id])}
    assert {"mlm_checkpoint", "fold_model 1", "pseudo_labels 0", "refined_model 0", "cv_report"} <= set(runs)
    assert runs["version 1"].data.metrics["cv.kappa"] == plan.cv_report.summary["kappa"]
    run = runs["fold_model 1"]
    assert run.data.params["train.epochs"] == "2"
    assert run.data.tags["data_fingerprint"] == plan.snapshot.fingerprint
    assert len(tracker.client.get_metric_history(run.info.run_id, "loss")) == run.data.metrics["steps"] > 1
    with open_instance(plan.home) as instance:
        assert instance.get_run_by_id(run.data.tags["dagster.run_id"]).tags["mlflow/fold_model"] == run.info.run_id


def test_a_second_run_does_nothing_even_on_reordered_files(trained):
    before = stored(trained)
    for name in "patient_notes.csv", "train.csv":
        write_rows(trained / name, read_rows(trained / name)[::-1])
    assert notescore("run", trained) == 0
    assert stored(trained) == before
    with open_instance(plan_of(trained).home) as instance:
        assert not instance.telemetry_enabled
    assert list(Registry(plan_of(trained).home).versions()) == ["1"]


def test_another_round_keeps_mlm_the_fold_models_and_their_labels(trained):
    before = stored(trained)
    assert notescore("run", trained, "--set", "pseudo.rounds=2") == 0
    assert set(stages_made(trained, before)) == {"refined_model", "cv_report", "release_weights", "release_model"}
    assert before.keys() <= stored(trained).keys()  # the first recipe's outputs stay
    assert plan_of(trained).recipe.pseudo.rounds == 2


def test_an_experiment_changes_neither_the_recipe_nor_the_registry(trained):
    before = plan_of(trained).recipe
    assert notescore("run", trained, "--no-release", "--set", "pseudo.rounds=0", "--set", "mlm.epochs=0") == 0
    assert plan_of(trained).recipe == before
    assert list(Registry(plan_of(trained).home).versions()) == ["1"]
    reports = [json.loads(path.read_text()) for path in trained.glob("notescore/assets/cv_report/*/report.json")]
    assert sorted(list(report["stages"]) for report in reports) == [["mlm", "pseudo"], ["plain"]]


def test_new_notes_make_one_new_shard_and_supersede_only_what_follows(trained, tmp_path, capsys):
    before, old = stored(trained), plan_of(trained).refined_models
    deliver(trained, "monday.csv", tmp_path)
    deliver(trained, "monday again.csv", tmp_path)
    (trained / "incoming" / "broken.csv").write_text("pn_num,case_num,pn_history\n900,77,a note\n")
    assert notescore("run", trained) == 0
    assert "broken.csv" in capsys.readouterr().err
    made = stages_made(trained, before)
    assert (made.count("unlabelled_shards"), made.count("pseudo_labels")) == (1, 2)
    assert TRAINING.intersection(made) == {"refined_model", "release_weights"}
    assert plan_of(trained).shards["s002"].height == 6
    assert not any(output.done for output in old)
    assert unsynced(Home.open(trained)) == []
    assert list(Registry(plan_of(trained).home).versions()) == ["2", "1"]

    before, released = stored(trained), plan_of(trained).release_model
    assert notescore("run", trained, "--refresh-mlm", "--no-release") == 0
    assert {"mlm_checkpoint", "fold_model"} <= set(stages_made(trained, before))
    assert plan_of(trained).release_model == released and released.done  # an experiment changes no later release

    before = stored(trained)
    assert notescore("run", trained, "--refresh-mlm") == 0
    assert stages_made(trained, before) == ["release_model", "release_weights"]
    assert plan_of(trained).mlm_checkpoint.summary["notes"] == 24


def test_corrected_and_withdrawn_notes_leave_the_pseudo_labels_and_a_partly_marked_one_stays(trained):
    before = plan_of(trained)
    old_folds, old_keys = before.split.folds, dict(before.exam.notes.select("pn_num", "note_key").iter_rows())
    notes, labels = read_rows(trained / "patient_notes.csv"), read_rows(trained / "train.csv")
    notes[-2]["pn_history"] += " Addendum."
    write_rows(trained / "patient_notes.csv", notes[:-1])
    label = {**labels[0], "id": "00036_000", "pn_num": "00036", "annotation": "[]", "location": "[]"}
    write_rows(trained / "train.csv", [*labels, label])
    assert notescore("run", trained) == 0
    plan = plan_of(trained)
    pseudo = set(read_table(plan.release_model / TRAINED_ON).filter(kind="pseudo")["note_key"])
    assert len(pseudo) == 17 and old_keys["36"] in pseudo
    assert pseudo.isdisjoint(old_keys[number] for number in ("52", "53"))
    records = (read_table(model / TRAINED_ON).filter(pl.col("kind") != "mlm") for model in plan.refined_models)
    learned = [old_keys["36"] in record["note_key"] for record in records]
    assert learned == [old_keys["36"] not in plan.split.held_out(fold) for fold in (0, 1)]
    assert old_folds.join(plan.split.folds, on=["note_key", "fold"], how="anti").is_empty()
    assert plan.cv_report.summary["leakage"] == {"passed": True, "problems": [], "read_by_mlm": 1}


def test_new_notes_that_change_no_model_still_come_before_the_drift_check(trained, tmp_path):
    assert notescore("run", trained, "--set", "pseudo.rounds=0") == 0
    before = plan_of(trained)
    deliver(trained, "monday.csv", tmp_path)
    after = plan_of(trained)
    with open_instance(after.home) as instance:
        assert after.release_model == before.release_model
        assert (is_released(instance, before), is_released(instance, after)) == (True, False)


def test_new_points_release_again_without_training(trained):
    before = stored(trained)
    write_rows(trained / "features.csv", [{**row, "points": "3"} for row in read_rows(trained / "features.csv")])
    assert notescore("run", trained) == 0
    assert stages_made(trained, before) == ["cv_report", "release_model", "rubric"]


def test_new_points_do_not_bring_back_weights_that_were_rolled_back(trained, monkeypatch):
    home = Home.open(trained)
    assert notescore("promote", trained, "1", "--force", "--reason", "a test") == 0
    assert notescore("run", trained, "--set", "pseudo.rounds=0") == 0
    assert notescore("promote", trained, "2", "--force", "--reason", "a test") == notescore("rollback", trained) == 0
    monkeypatch.setattr("notescore_pipeline.registry.promotion.judge", lambda *contenders: Verdict())  # it would pass
    write_rows(trained / "features.csv", [{**row, "points": "3"} for row in read_rows(trained / "features.csv")])
    assert notescore("run", trained) == 0
    assert "very weights of version 2" in decided(home, "3").reasons[0]
    assert Registry(home).aliases() == {"champion": "1"}


def test_another_exam_with_the_same_rubric_is_refused_the_home_and_deletes_nothing(trained, tmp_path, capsys):
    before, home = stored(trained), Home.open(trained)
    write_demo_exam(tmp_path / "other", labelled=12, unlabelled=0, seed=1)
    assert notescore("run", tmp_path / "other", "--home", home.root) == 2
    assert "belongs to another exam" in capsys.readouterr().err
    assert stored(trained) == before


def test_a_near_copy_of_a_held_out_note_is_never_pseudo_labelled_for_its_fold(trained):
    notes = read_rows(trained / "patient_notes.csv")
    write_rows(trained / "patient_notes.csv", [*notes, {**notes[0], "pn_num": "999", "student": "another"}])
    assert notescore("run", trained, "--no-release") == 0
    plan = plan_of(trained)
    original, copy = (plan.exam.notes.filter(pn_num=number)["note_key"].item() for number in ("0", "999"))
    learned = [copy in read_table(model / TRAINED_ON)["note_key"] for model in plan.refined_models]
    assert learned == [original not in plan.split.held_out(fold) for fold in (0, 1)]


def test_a_model_trained_on_a_held_out_note_is_caught(trained, monkeypatch, capsys):
    monkeypatch.setattr(Plan, "training_labels", lambda plan, fold: plan.exam.labels)
    for _ in range(2):  # the stored model must not pass the second time either
        assert notescore("run", trained) == 1
        assert "no_leakage" in capsys.readouterr().err
    assert list(Registry(plan_of(trained).home).versions()) == ["1"]


def test_refinement_fails_if_a_shard_is_missing(trained, tmp_path):
    deliver(trained, "monday.csv", tmp_path)
    with pytest.raises(NotescoreError, match="pseudo_labels has not been made"):
        models.refined_model(plan_of(trained), 0, tools=None)


@pytest.mark.parametrize(("fault", "cause"), [(0.0, "collapsed"), (float("nan"), "loss")])
def test_a_broken_model_stops_the_run_and_is_not_registered(trained, monkeypatch, capsys, fault, cause):
    from notescore_core.model.span_model import SpanModel

    start = SpanModel.start

    def broken(*arguments, **options):
        model = start(*arguments, **options)
        model.fresh = model.fresh[:0]
        model.head.weight.data.fill_(fault)
        return model

    monkeypatch.setattr(SpanModel, "start", broken)
    assert notescore("run", trained, "--set", "train.head_learning_rate=1e-12") == 1
    assert cause in capsys.readouterr().err
    assert list(Registry(plan_of(trained).home).versions()) == ["1"]


def test_a_new_case_is_drafted_by_a_pair_teacher_and_flagged(tmp_path, tiny_bert):
    exam = small_exam(tmp_path / "exam")
    write_rows(exam / "train.csv", [row for row in read_rows(exam / "train.csv") if row["case_num"] != "2"])
    assert notescore("run", exam, "--recipe", "demo", *quick(tiny_bert)) == 0
    plan = plan_of(exam)
    assert plan.drafted_cases == ["2"]
    assert all(teacher.done for teacher in plan.pair_teachers)
    taught = read_table(plan.release_model / TRAINED_ON).filter(kind="pseudo").join(plan.exam.notes, on="note_key")
    assert taught.filter(case_num="2").height == 18
    assert notescore("promote", exam, "1", "--force", "--reason", "a test") == 0
    assert notescore("score", exam, "--out", tmp_path / "out", "--no-reports") == 0
    drafts = pl.read_csv(tmp_path / "out" / "items.csv").filter(case_num=2)
    assert drafts.height > 100
    assert drafts["needs_review"].all()


def test_an_exported_model_starts_another_exam_but_not_its_own(trained, tmp_path, capsys):
    assert notescore("promote", trained, "1", "--force", "--reason", "a test") == 0
    assert notescore("export", trained, "--out", tmp_path / "model") == 0
    assert notescore("run", trained, "--set", f"encoder={tmp_path / 'model'}") == 2
    assert "would flatter it" in capsys.readouterr().err
    other = tmp_path / "other"
    write_demo_exam(other, labelled=12, unlabelled=0, seed=1)
    assert notescore("run", other, "--recipe", "demo", *quick(tmp_path / "model")) == 0
    assert plan_of(other).release_model.done


def test_an_ablation_after_a_run_adds_only_the_plain_fold_models(trained):
    before = stored(trained)
    assert notescore("run", trained, "--no-release", "--set", "ablation=true") == 0
    assert stages_made(trained, before) == ["cv_report", "fold_model", "fold_model", "mlm_checkpoint"]
    plan = Plan(plan_of(trained).snapshot, resolve_recipe(Home.open(trained), None, ["ablation=true"]))
    outputs = plan.without_mlm.fold_models[0], plan.fold_models[0], plan.mlm_checkpoint
    plain, adapted, mlm = (output.summary["training_tokens"] for output in outputs)
    assert plain == adapted + mlm > adapted


def test_pseudo_labels_are_compared_with_as_much_training_on_marks_alone(trained):
    def tokens(models):
        return [model.summary["training_tokens"] for model in models]

    plan = plan_of(trained)
    assert tokens(plan.refined_models) == tokens(plan.fold_models)
    assert not any(model.done for model in plan.control_models)

    assert notescore("run", trained, "--set", "pseudo.start=teacher") == 0
    plan = plan_of(trained)
    assert tokens(plan.control_models) == tokens(plan.refined_models)
    assert "pseudo" not in read_table(plan.control_models[0] / TRAINED_ON)["kind"]
    assert json.loads((plan.cv_report / "report.json").read_text())["stages"]["pseudo"]["gain"]["over"] == "control"


def test_the_second_opinion_knows_nothing_of_a_folds_held_out_notes(trained, monkeypatch):
    exams, grader = [], labelling.LiveGrader
    monkeypatch.setattr(labelling, "LiveGrader", lambda exam, *a, **k: (exams.append(exam), grader(exam, *a, **k))[1])
    plan = screen(home := Home.open(trained), resolve_recipe(home, None, ["train.epochs=1"]), "pseudo_labels")
    assert len(exams) == len(plan.shards)
    for exam in exams:
        assert plan.split.held_out(0).isdisjoint([*exam.notes["note_key"], *exam.labels["note_key"]])
        assert exam.labels.equals(plan.training_labels(0))


def test_without_the_live_graders_encoder_the_model_teaches_alone(trained, monkeypatch, caplog):
    monkeypatch.setenv("NOTESCORE_LIVE_ENCODER", str(trained / "no such folder"))
    plan = screen(home := Home.open(trained), resolve_recipe(home), "pseudo_labels")
    assert plan.pseudo_labels(0, "s000").summary["pairs"]
    assert "no second opinion" in caplog.text
    alone = Plan(plan.snapshot, resolve_recipe(home, None, ["pseudo.second_opinion=false"]))
    assert (plan.pseudo, plan.pseudo_labels(0, "s000")) == (alone.pseudo, alone.pseudo_labels(0, "s000"))


def test_a_setting_that_is_refused_on_the_way_does_not_stay_stored(trained):
    before = plan_of(trained).recipe
    changes = ["--set", "train.epochs=3", "--set", "zero.stage=2", "--set", f"zero.hostfile={trained / 'missing'}"]
    assert notescore("run", trained, *changes) == 2
    assert plan_of(trained).recipe == before


def test_near_copies_found_in_two_folds_stop_nothing_and_leak_nothing(trained, tmp_path, monkeypatch):
    pair = [min(plan_of(trained).split.held_out(fold)) for fold in (0, 1)]
    copies = pl.DataFrame({"note_key": pair, "copy_key": pair[::-1], "overlap": 0.6})
    monkeypatch.setattr("notescore_core.lineage.plan.near_copies", lambda *notes: copies)
    deliver(trained, "monday.csv", tmp_path)
    assert notescore("run", trained, "--no-release", "--set", "pseudo.rounds=0") == 0
    plan = plan_of(trained)
    assert not any(read_table(model / TRAINED_ON)["note_key"].is_in(pair).any() for model in plan.fold_models)


def test_the_daemon_takes_back_an_experiments_partitions(trained):
    with (
        open_instance(plan_of(trained).home) as instance,
        dg.build_sensor_context(instance=instance, resources={"lineage": Lineage(exam=str(trained))}) as context,
    ):
        housekeeping(context)
        experiment = ["--no-release", "--set", "folds=3", "--set", "zero.stage=2"]
        assert notescore("run", trained, *experiment, "--set", f"zero.hostfile={trained / 'missing'}") == 2
        assert instance.get_dynamic_partitions("fold") == ["0", "1", "2"]
        housekeeping(context)
        assert instance.get_dynamic_partitions("fold") == ["0", "1"]


def test_a_backfill_that_lacks_the_newest_shard_still_refines_and_keeps_its_mlflow_links(trained, tmp_path):
    deliver(trained, "a moment ago.csv", tmp_path)
    lineage, fold_model = Lineage(exam=str(trained)), dg.AssetKey("fold_model")
    with open_instance(lineage.open_home()) as instance:
        first = instance.get_latest_materialization_event(fold_model).asset_materialization
        for request in Request(SOURCES), Request(("fold_model",), ("1",)), Request(("refined_model",), ("1",)):
            materialize(instance, lineage, request)
        again = instance.get_latest_materialization_event(fold_model).asset_materialization
    assert again.metadata["mlflow"] == first.metadata["mlflow"]
    assert plan_of(trained).refined_models[1].summary["pseudo_notes"] == 24


def test_shards_keep_their_mlflow_links_however_runs_group_them(trained):
    lineage, shards = Lineage(exam=str(trained)), ("1|s000", "1|s001")
    with open_instance(lineage.open_home()) as instance:
        for shard in shards:
            materialize(instance, lineage, Request(("pseudo_labels",), (shard,)))
        records = instance.fetch_materializations(dg.AssetKey("pseudo_labels"), limit=4).records
    assert sorted(record.partition_key for record in records) == sorted(shards * 2)
    assert len({record.asset_materialization.metadata["mlflow"].value for record in records}) == 1


def test_keys_leave_out_what_a_model_never_reads(trained, tmp_path):
    before = plan_of(trained)
    hard = Plan(before.snapshot, resolve_recipe(before.home, None, ["pseudo.soft=false"]))
    assert hard.pair_teachers == before.pair_teachers
    deliver(trained, "monday.csv", tmp_path)
    after = plan_of(trained)
    assert after.release_weights(False) == before.release_weights(False)
    assert after.release_weights(True) != before.release_weights(True)


@pytest.mark.parametrize("start", ["fold", "encoder"])
def test_a_release_without_pseudo_labels_starts_where_the_recipe_says(trained, start):
    stored_plan, jobs = plan_of(trained), []
    plan = Plan(stored_plan.snapshot, resolve_recipe(stored_plan.home, None, [f"release_from={start}"]))
    tools = SimpleNamespace(train=lambda job, report: (jobs.append(job), train(job, report)))
    models.release_weights(plan, False, tools)

    (job,) = jobs
    assert job.start == (plan.fold_models[0] if start == "fold" else plan.mlm_checkpoint) / "model"
    assert (set(job.phase.trained_on()[0]), job.phase.pseudo) == (set(plan.labelled["note_key"]), ())
