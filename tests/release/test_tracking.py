import shutil
import subprocess
import sys
from pathlib import PureWindowsPath
from unittest import mock

import pytest
from mlflow import MlflowException

from notescore_core.errors import InputError
from notescore_core.exam.home import Home
from notescore_pipeline.registry.tracking import Tracker


def test_a_run_keeps_its_parameters_curves_and_outcome(home):
    tracker = Tracker(home)
    with tracker.run("fit", params={"train": {"epochs": 2}}, tags={"partition": "0|s1"}) as run:
        for step in range(1200):
            run.log({"loss|0": 1 / (step + 1), "undefined": None, "stage": "mlm"}, step)
    with pytest.raises(ValueError, match="private"), tracker.run("broken") as broken:
        raise ValueError("private words")

    stored = tracker.client.get_run(run.id)
    assert (stored.info.status, stored.data.params) == ("FINISHED", {"train.epochs": "2"})
    assert (stored.data.tags["partition"], list(stored.data.metrics)) == ("0|s1", ["loss_0"])
    assert len(tracker.client.get_metric_history(run.id, "loss_0")) == 1200
    assert tracker.client.get_run(broken.id).info.status == "FAILED"
    assert b"private words" not in (home.root / "mlflow" / "mlflow.db").read_bytes()


def test_the_next_run_closes_a_killed_one_but_not_a_live_one(home):
    tracker = Tracker(home)
    script = """
import os, pathlib, sys
from notescore_core.exam.home import Home
from notescore_pipeline.registry.tracking import Tracker
with Tracker(Home.open(pathlib.Path(sys.argv[1]))).run("killed") as run:
    print(run.id, flush=True)
    os._exit(1)
"""
    with tracker.run("live") as live:
        child = subprocess.run([sys.executable, "-c", script, home.exam_folder], capture_output=True, text=True)
        killed = child.stdout.strip()
        assert tracker.client.get_run(killed).info.status == "RUNNING"
        with tracker.run("next"):
            assert [tracker.client.get_run(run).info.status for run in (killed, live.id)] == ["KILLED", "RUNNING"]


def test_a_run_that_could_not_be_closed_is_closed_by_the_next_unless_deleted(home):
    tracker = Tracker(home)
    full_disk = mock.patch.object(tracker.client, "set_terminated", side_effect=MlflowException("disk full"))
    with full_disk, pytest.raises(MlflowException), tracker.run("kept") as kept, tracker.run("deleted") as deleted:
        pass
    tracker.client.delete_run(deleted.id)
    with tracker.run("next"):
        assert tracker.client.get_run(kept.id).info.status == "KILLED"
    assert not list(home.root.rglob("*.run"))


@pytest.mark.parametrize("uri", ["not a uri", "sqlite:///{home}/no/such/folder/mlflow.db"])
def test_an_unusable_store_is_refused_at_once(home, monkeypatch, uri):
    monkeypatch.setenv("NOTESCORE_MLFLOW_URI", uri.format(home=home.root.as_posix()))
    with pytest.raises(InputError, match="NOTESCORE_MLFLOW_URI"):
        Tracker(home)


def test_a_home_on_a_windows_network_drive_is_refused_with_the_remedy():
    folder = PureWindowsPath(r"\\server\share\exam")
    with pytest.raises(InputError, match=r"network drive.*--home"):
        Tracker(Home(folder / "notescore", folder))


def test_a_copied_home_keeps_old_and_new_artifacts_to_itself(home, tmp_path):
    file = tmp_path / "figures.json"
    file.write_text("{}")
    with Tracker(home).run("before") as before:
        before.attach(file)
    copy = Home.open(shutil.copytree(home.exam_folder, tmp_path / "copy"))
    tracker = Tracker(copy)
    with tracker.run("after") as after:
        after.attach(file)
    assert [len(list(place.root.rglob(file.name))) for place in (home, copy)] == [1, 2]
    assert tracker.client.get_run(before.id).info.artifact_uri.startswith(copy.root.as_uri())
