"""What each kind of card trains."""

import platform
from types import SimpleNamespace

import pytest
import torch

from notescore_core.config import cards, cpu, placement
from notescore_core.config.cards import GIB, Card, inventory
from notescore_core.config.gpu_memory import training_bytes
from notescore_core.config.gpus import claimed_environment
from notescore_core.config.placement import cards_for, check_hardware, claim_for, fitted_device, worker_count
from notescore_core.errors import InputError
from notescore_core.model.device import pick_device
from notescore_pipeline.recipe_files import resolve_recipe


def recipe(name=None, *changes):
    return resolve_recipe(None, name, changes)


@pytest.fixture
def eager_torch(monkeypatch):
    """PyTorch offers the first card, whether or not it has code for it."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)


def test_the_driver_describes_each_card(machine):
    machine("T4", "H100")
    assert inventory() == (
        (Card(0, "00" * 16, "T4", 14_930 << 20, 75), Card(1, "01" * 16, "H100", 81_000 << 20, 90)),
        (),
    )


@pytest.mark.parametrize(
    ("card", "default", "tokens", "recomputes"),
    [
        ("H100", "large", 4096, False),
        ("RTX 4090", "large", 4096, False),
        ("RTX 3060", "large", 1024, False),
        ("RTX 3080", "small", 512, True),
        ("T4", "small", 2048, False),
    ],
)
def test_the_default_recipe_and_the_passes_of_large_follow_the_card(machine, card, default, tokens, recomputes):
    machine(card)
    large = recipe("large", "device.pass_tokens=4096")
    device = fitted_device(large, large.mlm)
    assert (recipe().name, device.pass_tokens, device.activation_checkpointing) == (default, tokens, recomputes)


def test_without_a_card_the_settings_stand_and_nothing_is_said(machine, caplog):
    machine()
    small = recipe(None, "device.pass_tokens=100")
    check_hardware(small)
    assert (small.name, fitted_device(small, small.train), caplog.messages) == ("small", small.device, [])


@pytest.mark.parametrize(("has_bfloat16", "emulated"), [(True, 11.4), (False, 16.5)])
def test_the_estimate_for_large_is_a_little_above_its_emulated_peak(has_bfloat16, emulated):
    large = recipe("large", "device.pass_tokens=4096")
    assert emulated <= training_bytes(large, large.mlm, large.device, has_bfloat16) / GIB <= 1.2 * emulated


@pytest.mark.parametrize("card", ["RTX 4060", "RTX 2070"])
def test_8_gb_train_small_and_train_large_with_mlm_only_with_offload(machine, card):
    machine(card)
    assert recipe().name == "small"
    assert (
        cards_for(recipe()) == cards_for(recipe("large", "zero.stage=2", "zero.offload=true")) == [*inventory().usable]
    )
    with pytest.raises(InputError, match=rf"{card}.*`large` needs \d\.\d GiB.*zero\.offload=true"):
        check_hardware(recipe("large", "mlm.epochs=2"))


def test_the_documented_settings_for_xxlarge_fit_24_gb(machine):
    machine("RTX 4090")
    assert not cards_for(recipe("paper-xxlarge"))
    assert cards_for(recipe("paper-xxlarge", "zero.stage=2", "zero.offload=true"))
    machine(*["RTX 4090"] * 4)
    assert worker_count(recipe("paper-xxlarge", "zero.processes=4")) == 1
    assert len(cards_for(recipe("paper-xxlarge", "zero.processes=4"))) == 4


@pytest.mark.parametrize(
    ("card", "setup", "reason"),
    [
        ("GTX 1080", {}, "GPU 0 (GTX 1080, 8.0 GiB) is not used: it is sm_61"),
        ("V100", {}, "it is sm_70"),
        ("H100", {"driver": 12_080}, "the NVIDIA driver is for CUDA 12.8, and this PyTorch needs 13.0"),
        ("RTX 4090", {"torch_cuda": None}, "this PyTorch has no CUDA"),
        ("H100", {"status": 803}, "cuInit gave CUDA error 803"),
        ("H100", {"status": -1}, "it crashed"),
    ],
)
def test_an_unusable_card_leaves_the_cpu_says_why_once_and_is_hidden(machine, card, setup, reason, eager_torch, caplog):
    machine(card, **setup)
    for _ in range(2):
        check_hardware(recipe())
    assert recipe().name == "small"
    assert [reason in message for message in caplog.messages] == [True]
    with pytest.raises(InputError, match="allow_cpu") as refusal:
        check_hardware(recipe("large"))
    assert reason in str(refusal.value)

    with claim_for(recipe()):
        assert pick_device().type == "cpu"
        assert "cards" not in cards._ask_driver()  # as PyTorch will, here or in a child process


def test_an_older_driver_serves_a_pytorch_that_was_built_for_it(machine):
    machine("H100", driver=12_020, torch_cuda="12.6")
    assert recipe().name == "large"


def test_apples_gpu_is_said_to_go_unused(machine, monkeypatch, caplog):
    machine()
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    check_hardware(recipe())
    assert ["Apple's GPU is not used" in message for message in caplog.messages] == [True]


def test_folds_go_only_to_the_cards_that_suit_the_recipe(machine, eager_torch, other_job, caplog):
    machine("GTX 1080", "T4", "RTX 4060", "H100", "RTX 4090")
    other_job(3)
    assert pick_device() == torch.device("cuda", 1)
    assert (worker_count(recipe("large")), worker_count(recipe("small"))) == (2, 3)

    check_hardware(recipe("large"))
    assert [message.partition(" (")[0] for message in caplog.messages] == ["GPU 0", "GPU 1", "GPU 2"]
    with claim_for(recipe("large")):
        assert (pick_device(), claimed_environment()) == (torch.device("cuda", 4), {"CUDA_VISIBLE_DEVICES": "4"})


@pytest.mark.parametrize("changes", [["encoder=a-base-encoder"], ["encoder=a-large-encoder", "device.allow_cpu=true"]])
def test_a_recipe_that_may_use_the_cpu_leaves_a_card_that_is_too_small(machine, changes, eager_torch, caplog):
    machine("MX450")
    check_hardware(recipe("small", *changes))
    assert ["MX450" in message and "needs" in message for message in caplog.messages] == [True]
    with claim_for(recipe("small", *changes)):
        assert (pick_device().type, claimed_environment()) == ("cpu", {"CUDA_VISIBLE_DEVICES": "-1"})


@pytest.mark.parametrize("name", ["large", "paper", "paper-xlarge", "paper-xxlarge"])
def test_a_gpu_sized_recipe_starts_on_a_cpu_only_when_allowed(machine, name, tiny_bert):
    machine()
    with pytest.raises(InputError, match="no NVIDIA GPU"):
        claim_for(recipe(name))
    check_hardware(recipe(name, "device.allow_cpu=true"))
    check_hardware(recipe(name, f"encoder={tiny_bert}"))


@pytest.mark.parametrize(
    ("cores", "gibibytes", "tokens", "workers"),
    [(4, 8, 900_000, 3), (8, 4, 900_000, 1), (2, 64, 900_000, 1), (8, 64, 50_000, 1)],
)
def test_a_cpu_trains_long_folds_at_once_if_it_has_the_cores_and_the_memory(
    monkeypatch, tmp_path, cores, gibibytes, tokens, workers
):
    (limit := tmp_path / "memory.max").write_text(f"{gibibytes << 30}\n")
    monkeypatch.setattr(cpu, "CGROUP_LIMITS", [limit])
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=64 << 30))
    monkeypatch.setattr(placement, "whole_cores", lambda: cores)
    monkeypatch.setattr(placement, "cards_for", lambda recipe: [])
    assert worker_count(recipe("small"), tokens) == workers
