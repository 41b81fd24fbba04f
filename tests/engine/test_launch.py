"""ZeRO jobs as a Dagster step starts them: through Pipes and torchrun."""

import socket
import sys
from dataclasses import replace

import dagster as dg
import numpy as np
import psutil
import pytest

from notescore_core.config.hardware import Zero
from notescore_core.errors import InputError, TrainingError
from notescore_core.training.loop import train
from notescore_pipeline.launch.jobs import launch
from notescore_pipeline.launch.lifeline import child
from tests.engine.jobs import largest_difference, small_job
from tests.engine.processes import assert_gone, free_port, ranks_among

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="DeepSpeed is Linux-only")


@pytest.fixture(autouse=True)
def on_cpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")


def launch_in_a_step(job, report):
    @dg.asset
    def model(context: dg.AssetExecutionContext):
        launch(job, report, context)
        return dg.MaterializeResult()

    dg.materialize([model])


def listening_addresses(processes):
    sockets = [each for process in processes for each in process.net_connections()]
    return {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}


def test_a_dead_rank_fails_the_step_and_two_nodes_finish_the_job(tiny_deberta, tmp_path):
    job = small_job(tiny_deberta, tmp_path, zero={"stage": 2, "processes": 2}, device={"checkpoint_seconds": 0})
    already_running = set(psutil.Process().children(recursive=True))
    family, addresses, before, after, expected = set(), set(), [], [], []

    def watch():
        alive = set(psutil.Process().children(recursive=True)) - already_running
        family.update(alive)
        addresses.update(listening_addresses(alive))
        return alive

    def kill_a_rank(step):
        before.append(step)
        if step.step == 2:
            ranks_among(watch())["1"].kill()

    def note_the_nodes(step):
        if not after:
            assert {rank.environ()["GROUP_RANK"] for rank in ranks_among(watch()).values()} == {"0", "1"}
        after.append(step)

    with pytest.raises(TrainingError, match=r"rank 1 on .* status -9"):
        launch_in_a_step(job, kill_a_rank)
    assert_gone(family)
    assert not job.out.exists()

    (tmp_path / "hosts").write_text("127.0.0.1 slots=1\nlocalhost slots=1\n", encoding="utf-8")
    launch_in_a_step(replace(job, zero=Zero(stage=2, hostfile=tmp_path / "hosts")), note_the_nodes)
    assert_gone(family)
    assert addresses == {"127.0.0.1"}

    train(replace(job, zero=Zero(), out=tmp_path / "alone"), expected.append)
    assert 1 < after[0].step <= before[-1].step + 1
    assert [step.step for step in before] == list(range(1, len(before) + 1))
    np.testing.assert_allclose(
        [step.loss for step in after], [step.loss for step in expected[after[0].step - 1 :]], rtol=0, atol=1e-4
    )
    assert largest_difference(job.out, tmp_path / "alone") < 5e-4


def test_a_scheduled_node_joins_and_a_cancelled_step_leaves_no_rank(tiny_bert, tmp_path, monkeypatch):
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    monkeypatch.setenv("MASTER_PORT", str(free_port()))
    job = small_job(tiny_bert, tmp_path, zero={"stage": 1, "nodes": 2}, epochs=10_000)
    ranks = {}

    def cancel(step):
        ranks.update(ranks_among(psutil.Process().children(recursive=True)))
        raise dg.DagsterExecutionInterruptedError  # what the UI's Terminate raises in a step

    with child([sys.executable, "-m", "notescore_pipeline.node"]) as second_node:
        with pytest.raises(dg.DagsterExecutionInterruptedError):
            launch_in_a_step(job, cancel)

        assert set(ranks) == {"0", "1"}
        assert_gone(ranks.values())
        assert second_node.poll() is None  # it waits for the next job


def test_a_launcher_passes_on_its_own_error(tiny_bert, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
        monkeypatch.setenv("MASTER_PORT", str(taken.getsockname()[1]))

        with pytest.raises(InputError, match="MASTER_PORT must be free"):
            launch_in_a_step(small_job(tiny_bert, tmp_path, zero={"stage": 2, "nodes": 2}), print)
