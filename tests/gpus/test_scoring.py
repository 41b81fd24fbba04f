"""Scoring beside other jobs. The CPU does the made-up card's arithmetic."""

from functools import partial

import numpy as np
import pytest
import torch

from notescore_core.config.gpus import claim_gpus
from notescore_core.model.tokens import NoteTokenizer
from notescore_core.model.windows import windows
from notescore_core.scoring import gpu_runtime
from notescore_core.scoring.gpu_runtime import GpuRuntime
from notescore_core.scoring.torch_runtime import TorchRuntime
from tests.scoring.models import save_model


@pytest.fixture(scope="module")
def folder(tiny_bert, tmp_path_factory):
    return save_model(tiny_bert, tmp_path_factory.mktemp("model"))


@pytest.fixture
def card_work():
    """What becomes of a batch's results on the card."""
    return {"spoil": lambda hits: hits}


@pytest.fixture
def read(folder, card_work, monkeypatch):
    """A function that scores a note, checks the result and says where it was worked out."""
    tokenizer = NoteTokenizer.load(folder)
    question = windows(tokenizer, tokenizer.encode("chest pain at night"), 512), [np.arange(3)], 0.0
    expected, places = TorchRuntime(folder).read(*question), []
    move_to, real_read = TorchRuntime.move_to, TorchRuntime.read

    def pretend_to_move(runtime, device, *rest):
        runtime.place = device
        move_to(runtime, "cpu", *rest)

    def read_in_place(runtime, *arguments):
        places.append(runtime.place)
        hits = real_read(runtime, *arguments)
        return hits if runtime.place == "cpu" else card_work["spoil"](hits)

    def score(runtime):
        np.testing.assert_equal(runtime.read(*question), expected)
        return places[-1]

    monkeypatch.setattr(TorchRuntime, "move_to", pretend_to_move)
    monkeypatch.setattr(TorchRuntime, "read", read_in_place)
    return score


@pytest.fixture
def runtime(folder):
    runtime = GpuRuntime(folder, partial(TorchRuntime, folder))
    yield runtime
    runtime.close()


def test_a_job_holds_a_free_card_until_it_is_closed(machine, other_job, read, runtime, caplog):
    machine("H100", "T4", "H100")
    other_job(0)
    assert read(runtime) == read(runtime) == "cuda:2"
    with pytest.raises(TimeoutError):
        other_job(2)

    runtime.close()
    assert runtime._torch.place == "cpu"
    other_job(2)
    assert read(runtime) == "cuda:1"
    assert not caplog.messages


def test_a_busy_card_leaves_this_job_to_the_cpu_and_serves_the_next(machine, other_job, read, runtime, caplog):
    machine("H100")
    training = other_job(0)
    assert read(runtime) == "cpu"
    training.release()
    assert read(runtime) == "cpu"
    assert caplog.messages == ["Scoring on the CPU: no GPU is free."]
    runtime.close()
    assert read(runtime) == "cuda:0"


def test_a_step_scores_on_the_card_that_it_has_claimed(machine, other_job, read, runtime):
    machine("H100", "H100")
    with other_job(0), claim_gpus(1):
        assert read(runtime) == "cuda:1"


def test_a_card_too_small_for_the_model_is_left_alone(machine, read, runtime, monkeypatch, caplog):
    machine("MX450")
    large = gpu_runtime.encoder_shape("a-large-encoder")
    monkeypatch.setattr(gpu_runtime, "encoder_shape", lambda folder: large)
    assert read(runtime) == "cpu"
    assert caplog.messages == ["Scoring on the CPU: no GPU has the memory for this model."]


def run_out_of_memory(hits):
    raise torch.OutOfMemoryError("CUDA out of memory.")


def overflow(hits):
    return hits._replace(probability=hits.probability * np.nan)


@pytest.mark.parametrize(("fault", "reason"), [(run_out_of_memory, "out of memory"), (overflow, "not numbers")])
def test_a_job_goes_on_without_a_failing_card(machine, other_job, read, runtime, card_work, fault, reason, caplog):
    machine("H100")
    assert read(runtime) == "cuda:0"
    card_work["spoil"] = fault
    assert read(runtime) == read(runtime) == "cpu"
    assert [reason in message for message in caplog.messages] == [True]
    other_job(0)
