"""Claims on made-up GPUs. The locks are real."""

from contextlib import ExitStack, nullcontext
from types import SimpleNamespace

import pytest
from filelock import FileLock

from notescore_core.config import gpus
from notescore_core.errors import InputError


@pytest.fixture
def other_job(tmp_path, monkeypatch):
    """Three GPUs, and a function with which another job holds one."""
    monkeypatch.setattr(gpus, "gpu_ids", lambda: ("a", "b", "c"))
    monkeypatch.setattr(gpus, "_on_device", lambda index: nullcontext())
    monkeypatch.setattr(gpus, "LOCK_FOLDER", tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with ExitStack() as held:
        yield lambda uuid: held.enter_context(FileLock(tmp_path / f"{uuid}.lock", timeout=0))


def test_a_claim_passes_over_busy_gpus_and_ends_with_its_block(other_job, monkeypatch):
    other_job("b")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6,7")

    with gpus.claim_gpus(2):
        assert gpus.claimed_environment() == {"CUDA_VISIBLE_DEVICES": "4,7"}
        with pytest.raises(TimeoutError):
            other_job("c")

    assert gpus.claimed_environment() == {}
    other_job("c")


def test_a_job_waits_for_its_gpus_while_holding_none(other_job, monkeypatch):
    busy = [other_job("b"), other_job("c")]

    def meanwhile(seconds):
        other_job("a").release()
        busy.pop().release()

    monkeypatch.setattr(gpus, "time", SimpleNamespace(sleep=meanwhile))

    with gpus.claim_gpus(2):
        assert gpus.claimed_environment() == {"CUDA_VISIBLE_DEVICES": "0,2"}


def test_more_processes_than_gpus_are_refused(other_job):
    with pytest.raises(InputError, match=r"zero\.processes is 4.*3 GPUs"), gpus.claim_gpus(4):
        pass


def test_the_driver_and_pytorch_count_the_same_gpus():
    import torch

    assert gpus.gpu_count() == torch.cuda.device_count()
