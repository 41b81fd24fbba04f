from types import SimpleNamespace

import pytest

from notescore_core.config import gpus
from notescore_core.errors import InputError


def test_a_claim_passes_over_busy_gpus_and_ends_with_its_block(machine, other_job, monkeypatch):
    machine("H100", "H100", "H100")
    other_job(1)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6,7")

    with gpus.claim_gpus(2):
        assert gpus.claimed_environment() == {"CUDA_VISIBLE_DEVICES": "4,7"}
        with pytest.raises(TimeoutError):
            other_job(2)

    assert gpus.claimed_environment() == {}
    other_job(2)


def test_a_job_waits_for_its_gpus_while_holding_none(machine, other_job, monkeypatch):
    machine("H100", "H100", "H100")
    busy = [other_job(1), other_job(2)]

    def meanwhile(seconds):
        other_job(0).release()
        busy.pop().release()

    monkeypatch.setattr(gpus, "time", SimpleNamespace(sleep=meanwhile))

    with gpus.claim_gpus(2):
        assert gpus.claimed_environment() == {"CUDA_VISIBLE_DEVICES": "0,2"}


def test_more_processes_than_gpus_are_refused(machine):
    machine("H100", "H100", "H100", "V100")
    with pytest.raises(InputError, match=r"zero\.processes is 4.*3 GPUs"), gpus.claim_gpus(4):
        pass


def test_the_real_driver_and_pytorch_count_the_same_gpus():
    import torch

    assert gpus.gpu_count() == sum(
        torch.cuda.get_device_capability(index) >= (7, 5) for index in range(torch.cuda.device_count())
    )
