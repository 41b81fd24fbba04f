"""Real DeepSpeed on two CPU processes, against the single-process engine."""

import os
import pickle
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from notescore_core.config.hardware import Device, Zero
from notescore_core.training.loop import train
from notescore_pipeline.launch.lifeline import child
from tests.engine.jobs import largest_difference, small_job

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="DeepSpeed is Linux-only")

ACCUMULATING = {"pass_tokens": 40}
SHORT = {"epochs": 1}
SAME_AS_ONE_PROCESS = {
    "stage 2": {"zero": {"stage": 2}},
    "stage 3": {"zero": {"stage": 3}},
    # Clipping would hide a gradient of the wrong scale.
    "stage 1, accumulating, unclipped": {"zero": {"stage": 1}, "device": ACCUMULATING, "clip": 1e6, **SHORT},
    "stage 2, offload": {"zero": {"stage": 2, "offload": True}, "device": ACCUMULATING, **SHORT},
    "stage 2, pair head": {"zero": {"stage": 2}, "device": ACCUMULATING, "head": "pair", **SHORT},
    "stage 2, not averaging": {"zero": {"stage": 2}, "average": False, **SHORT},
    "stage 3, MLM": {"zero": {"stage": 3}, "head": "mlm", **SHORT},
    "stage 3, MLM on frozen embeddings": {"zero": {"stage": 3}, "head": "mlm", "train_embeddings": False, **SHORT},
    "stage 3, offload, recomputing": {
        "zero": {"stage": 3, "offload": True},
        "device": ACCUMULATING | {"activation_checkpointing": True},
        **SHORT,
    },
    "stage 3, a rank without a row": {"zero": {"stage": 3}, "batch_tokens": 1, "token_budget": 500},
}
BF16 = {
    f"stage {stage}, bf16": {"zero": {"stage": stage}, "device": {"precision": "bf16"}, **SHORT} for stage in (2, 3)
}
WITH_DROPOUT = {f"stage {stage}, dropout": {"zero": {"stage": stage}, "dropout": True, **SHORT} for stage in (2, 3)}


@pytest.fixture(scope="module")
def trained(tiny_deberta, tmp_path_factory):
    """Each case's job, and the steps that it reported."""
    folder = tmp_path_factory.mktemp("zero")
    cases = SAME_AS_ONE_PROCESS | BF16 | WITH_DROPOUT
    jobs = {name: (small_job(tiny_deberta, folder / name, **case), 0) for name, case in cases.items()}
    for name, case in WITH_DROPOUT.items():
        job = small_job(tiny_deberta, folder / f"{name}, resumed", device={"checkpoint_seconds": 0}, **case)
        jobs[f"{name}, resumed"] = job, 2
    (folder / "jobs").write_bytes(pickle.dumps(jobs))

    command = [sys.executable, "-m", "tests.engine.two_ranks", str(folder)]
    # An empty PATH has no compiler on it.
    shared = {**os.environ, "PATH": "", "WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": "-1"}
    with ExitStack() as running:
        ranks = [
            running.enter_context(
                child(command, env=shared | {"RANK": rank, "LOCAL_RANK": rank}, cwd=Path(__file__).parents[2])
            )
            for rank in "01"
        ]
        assert [rank.wait(timeout=900) for rank in ranks] == [0, 0]
    reports, others = (pickle.loads((folder / f"reports-{rank}").read_bytes()) for rank in (0, 1))
    assert not any(others.values())
    return {name: (job, reports[name]) for name, (job, _) in jobs.items()}


def in_one_process(job, folder):
    steps = []
    train(
        replace(job, zero=Zero(), device=Device(precision="fp32"), out=folder / "model", scratch=folder), steps.append
    )
    return steps


@pytest.mark.parametrize("name", SAME_AS_ONE_PROCESS)
def test_losses_and_model_match_one_process(trained, name, tmp_path):
    job, steps = trained[name]
    expected = in_one_process(job, tmp_path)

    assert len(steps) >= (20 if name in ("stage 2", "stage 3") else 4)
    assert [replace(step, loss=0) for step in steps] == [replace(step, loss=0) for step in expected]
    np.testing.assert_allclose([step.loss for step in steps], [step.loss for step in expected], rtol=0, atol=1e-4)
    assert {path.name for path in job.out.iterdir()} == {path.name for path in (tmp_path / "model").iterdir()}
    assert largest_difference(job.out, tmp_path / "model") < 5e-4


@pytest.mark.parametrize("name", BF16)
def test_bf16_follows_fp32(trained, name, tmp_path):
    job, steps = trained[name]
    expected = in_one_process(job, tmp_path)

    np.testing.assert_allclose([step.loss for step in steps], [step.loss for step in expected], rtol=0.05)
    assert 0 < largest_difference(job.out, tmp_path / "model") < 0.02


@pytest.mark.parametrize("name", WITH_DROPOUT)
def test_a_resumed_job_ends_with_the_same_weights(trained, name):
    (undisturbed, all_steps), (resumed, later_steps) = trained[name], trained[f"{name}, resumed"]

    assert later_steps == all_steps[2:]
    assert largest_difference(resumed.out, undisturbed.out) == 0
