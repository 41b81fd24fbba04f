"""`notescore run` after kill -9, on a full disk, and beside another run. Each home costs a whole lineage, so one
suffers every mishap in turn."""

import signal
import sys

import psutil
import pytest

from notescore_pipeline.defs.resources import open_instance
from notescore_pipeline.registry.versions import Registry
from tests.engine.jobs import largest_difference
from tests.engine.processes import assert_gone, wait_until
from tests.engine.runs import TinyExam

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks, and sends signals")


@pytest.fixture(scope="module")
def run_twice_at_once(tiny_bert, tmp_path_factory):
    exam = TinyExam.write(tmp_path_factory.mktemp("undisturbed") / "exam", tiny_bert)
    for process in [exam.start_run(), exam.start_run()]:
        exam.finish(process)
    return exam


def test_two_runs_at_once_do_the_work_once(run_twice_at_once):
    names = [run.info.run_name for run in run_twice_at_once.mlflow_runs()]

    run_twice_at_once.assert_at_rest()
    assert "version 1" in names and len(names) == len(set(names))
    assert list(Registry(run_twice_at_once.home).versions()) == ["1"]


def test_a_run_killed_in_every_stage_ends_with_the_weights_of_an_undisturbed_one(
    run_twice_at_once, tiny_bert, tmp_path
):
    exam = TinyExam.write(tmp_path / "exam", tiny_bert)

    def kill_before(path, *changes):
        exam.run(*changes, kill_at=path, expect=-signal.SIGKILL)

    def kill_at_second_checkpoint(stage):
        kill_before(f"work/{stage}/.*step-0*2$")

    kill_before("assets/unlabelled_shards/")
    kill_at_second_checkpoint("mlm_checkpoint")
    kill_at_second_checkpoint("fold_model")
    run_out_of_disk(exam)
    kill_while_two_workers_have_folds(exam)
    kill_before("assets/pseudo_labels/")
    kill_at_second_checkpoint("refined_model")
    kill_before("assets/cv_report/", "device.workers=2")  # after the workers have refined both folds
    kill_at_second_checkpoint("release_weights")
    kill_before("mlflow/versions/")
    exam.run()

    exam.assert_at_rest()
    models, expected = exam.models(), run_twice_at_once.models()
    assert models.keys() == expected.keys() and len(models) == 7
    assert {largest_difference(models[name], expected[name]) for name in models} == {0}
    assert list(Registry(exam.home).versions()) == ["1"]
    resumed = {run.info.run_name: run for run in exam.mlflow_runs() if run.info.status == "FINISHED"}
    assert [exam.logged_steps(resumed[name])[0] for name in ("mlm_checkpoint", "refined_model 0")] == [2, 2]


@pytest.mark.parametrize("moment", [r"version\.json$", r"\.partial$"])
def test_a_killed_export_leaves_nothing_where_it_was_going(run_twice_at_once, tmp_path, moment):
    exam, export = run_twice_at_once, ["export", run_twice_at_once.folder, "--out", tmp_path / "model"]

    exam.finish(exam.start(*export, kill_at=moment), -signal.SIGKILL)
    assert list(tmp_path.iterdir()) == []

    exam.finish(exam.start(*export))
    assert list(tmp_path.iterdir()) == [tmp_path / "model"]
    exam.assert_at_rest()


@pytest.mark.parametrize("command", ["export", "score"])
@pytest.mark.parametrize("largest_file", [2_000, 20_000])
def test_a_limit_on_file_sizes_is_told_in_a_line(run_twice_at_once, tmp_path, command, largest_file):
    exam = run_twice_at_once

    output = exam.finish(exam.start(command, exam.folder, "--out", tmp_path / "out", largest_file=largest_file), 1)

    assert "disk is full" in output and "Traceback" not in output, output


def run_out_of_disk(exam):
    kept = list(exam.home.root.rglob("step-*"))

    output = exam.run(largest_file=100_000, expect=1)

    assert "disk is full" in output and "Traceback" not in output, output
    assert list(exam.home.root.rglob("step-*")) == kept != []


def kill_while_two_workers_have_folds(exam):
    def folds_in_progress():
        assert run.is_alive()
        return {each.tags.get("dagster/partition") for each in instance.get_runs() if not each.is_finished}

    run = exam.start_run("device.workers=2")
    with open_instance(exam.home) as instance:
        wait_until(lambda: folds_in_progress() == {"0", "1"})
    workers = psutil.Process(run.pid).children(recursive=True)
    run.kill()
    assert_gone(workers)
