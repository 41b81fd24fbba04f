"""The loop on one device: accumulation, resuming and its failures."""

import sys
from contextlib import contextmanager
from dataclasses import replace
from math import comb

import numpy as np
import pytest
import torch

from notescore_core.errors import InputError, TrainingError
from notescore_core.files import read_json, write_json
from notescore_core.training.engines import SingleDevice
from notescore_core.training.loop import RECENCY, train
from tests.engine.jobs import Interrupted, largest_difference, small_job, stop_at, weights

EVERY_STEP = {"checkpoint_seconds": 0}


def steps_of(job):
    steps = []
    train(job, steps.append)
    return steps


def checkpoints_of(job):
    return sorted(path.name for path in job.scratch.glob("checkpoints/*/*"))


def interrupted_job(encoder, folder):
    job = small_job(encoder, folder, device=EVERY_STEP, epochs=1)
    with pytest.raises(Interrupted):
        train(job, stop_at(3))
    return job


def test_the_loss_falls_as_the_rate_warms_up_and_decays(tiny_bert, tmp_path):
    steps = steps_of(small_job(tiny_bert, tmp_path, head="mlm", warmup=0.2))

    rates = [step.learning_rate for step in steps]
    peak = rates.index(max(rates))
    assert [step.step for step in steps] == list(range(1, len(steps) + 1))
    assert steps[-1].done == 1
    assert steps[-1].loss < steps[0].loss
    assert steps[peak].done == pytest.approx(0.2, abs=0.1)
    assert rates[:peak] == sorted(rates[:peak]) and rates[peak:] == sorted(rates[peak:], reverse=True)
    assert max(rates) == pytest.approx(1e-3, rel=0.05) and rates[-1] < 1e-5


@pytest.mark.parametrize("average", [True, False])
def test_the_model_is_the_average_of_late_weights_or_the_last_ones(tiny_bert, tmp_path, monkeypatch, average):
    passed, step = [], SingleDevice.step

    def recording(engine, pace):
        step(engine, pace._replace(last=False))
        passed.append(engine.trained_model().head.weight.detach().cpu().numpy().copy())

    job = small_job(tiny_bert, tmp_path / "as it is", average=average)
    steps_of(job)
    monkeypatch.setattr(SingleDevice, "step", recording)
    steps_of(small_job(tiny_bert, tmp_path / "watched", average=average))

    mean = np.average(passed, axis=0, weights=[comb(earlier, RECENCY - 1) for earlier in range(len(passed))])
    assert np.abs(mean - passed[-1]).max() > 1e-3
    np.testing.assert_allclose(weights(job.out)["head.safetensors:weight"], mean if average else passed[-1], atol=1e-5)


def test_small_passes_learn_what_whole_steps_do(tiny_deberta, tmp_path):
    whole = small_job(tiny_deberta, tmp_path / "whole", epochs=1)
    device = {"pass_tokens": 30, "activation_checkpointing": True}
    split = small_job(tiny_deberta, tmp_path / "split", device=device, epochs=1)

    np.testing.assert_allclose(*([step.loss for step in steps_of(job)] for job in (whole, split)), rtol=1e-5)
    assert largest_difference(whole.out, split.out) < 5e-4


@pytest.mark.skipif(torch.cuda.is_available(), reason="GPU arithmetic is not repeatable to the bit")
@pytest.mark.parametrize("head", ["mlm", "checklist"])
def test_a_job_resumed_anywhere_ends_with_the_same_weights(tiny_deberta, tmp_path, head):
    undisturbed = small_job(tiny_deberta, tmp_path / "undisturbed", head, epochs=2, dropout=True)
    expected = steps_of(undisturbed)
    job = small_job(tiny_deberta, tmp_path / "resumed", head, device=EVERY_STEP, epochs=2, dropout=True)
    end_of_epoch = next(step.step for step in expected if step.done == 0.5)

    for stop in (3, end_of_epoch + 1, end_of_epoch + 3):
        with pytest.raises(Interrupted):
            train(job, stop_at(stop))
        assert checkpoints_of(job) == [f"step-{stop - 1:09d}"]
        assert not job.out.exists()

    assert steps_of(job) == expected[end_of_epoch + 2 :]
    assert largest_difference(job.out, undisturbed.out) == 0
    assert checkpoints_of(job) == []
    assert steps_of(job) == []


def test_a_half_written_checkpoint_is_passed_over(tiny_bert, tmp_path):
    job = interrupted_job(tiny_bert, tmp_path)
    partial = job.scratch / "checkpoints" / "single" / "partial"
    partial.mkdir()
    (partial / "state.pt").write_bytes(b"cut off")

    assert steps_of(job)[0].step == 3


def test_a_newer_checkpoint_format_is_refused(tiny_bert, tmp_path):
    job = interrupted_job(tiny_bert, tmp_path)
    [position] = job.scratch.rglob("position.json")
    write_json(position, read_json(position) | {"format": 2})

    with pytest.raises(InputError, match="Upgrade"):
        steps_of(job)


@contextmanager
def files_limited_to(size):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file sizes")
@pytest.mark.parametrize("seconds", [0, 1000], ids=["at a checkpoint", "at the model"])
def test_a_full_disk_keeps_the_last_checkpoint(tiny_bert, tmp_path, seconds):
    job = interrupted_job(tiny_bert, tmp_path)
    job = replace(job, device=job.device.model_copy(update={"checkpoint_seconds": seconds}))

    with pytest.raises(TrainingError, match="disk is full"), files_limited_to(50_000):
        steps_of(job)

    assert checkpoints_of(job) == ["step-000000002"]
    assert list(tmp_path.iterdir()) == [job.scratch]
    assert steps_of(job)[0].step == 3


def test_a_diverging_job_stops_with_its_cause(tiny_bert, tmp_path):
    job = small_job(tiny_bert, tmp_path, learning_rate=1e30)

    with pytest.raises(TrainingError, match=r"loss was (nan|inf) at step \d.*train\.learning_rate"):
        steps_of(job)
    assert not job.out.exists()


def test_running_out_of_memory_names_the_settings(tiny_bert, tmp_path, monkeypatch):
    monkeypatch.setattr(SingleDevice, "accumulate", lambda *_: torch.empty(2**60, dtype=torch.uint8))

    with pytest.raises(TrainingError, match=r"out of memory.*device\.pass_tokens=64.*activation_checkpointing"):
        steps_of(small_job(tiny_bert, tmp_path))


def test_bfloat16_follows_float32_through_passes_and_a_resume(tiny_bert, tmp_path):
    exact = steps_of(small_job(tiny_bert, tmp_path / "exact", epochs=1))
    device = {"precision": "bf16", "pass_tokens": 60, "activation_checkpointing": True, **EVERY_STEP}
    whole, resumed = (small_job(tiny_bert, tmp_path / name, device=device, epochs=1) for name in ("whole", "resumed"))
    mixed = steps_of(whole)
    with pytest.raises(Interrupted):
        train(resumed, stop_at(3))
    steps_of(resumed)

    assert [step.loss for step in mixed] != [step.loss for step in exact]
    np.testing.assert_allclose(*([step.loss for step in steps] for steps in (mixed, exact)), rtol=0.02)
    assert largest_difference(whole.out, resumed.out) <= (1e-3 if torch.cuda.is_available() else 0)
