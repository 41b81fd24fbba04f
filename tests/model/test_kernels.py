"""The Triton kernels on a GPU where there is one, and otherwise under Triton's interpreter."""

import copy
import logging
import os
import subprocess
import sys
from functools import partial

import pytest
import torch

from notescore_core.model.packed import fused
from notescore_core.model.packed.operations import Operations
from notescore_core.model.packed.packing import Packing
from tests.model.parity import (
    CONFIGS,
    assert_same_gradients,
    gradients,
    random_batch,
    random_encoder,
    stock_hidden,
    worst_token_error,
)

pytest.importorskip("triton", reason="Triton runs on Linux only")

from notescore_core.model.packed.kernels import attention as kernel
from notescore_core.model.packed.kernels import pointwise
from notescore_core.model.packed.kernels.reference import attend_by_definition

ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda", 0) if ON_GPU else torch.device("cpu")
TILE_EDGES = [1, 2, 31, 32, 33, 63, 64, 65]
# The interpreter has no bfloat16, and on a GPU the kernels never get float32.
DTYPES = {torch.float16: 4e-3, torch.bfloat16: 3e-2} if ON_GPU else {torch.float32: 2e-5, torch.float16: 4e-3}
EXACT = min(DTYPES, key=DTYPES.get)
HALF_ENCODER = 0.02  # rounding to float16 in every layer


@pytest.fixture(autouse=True)
def _unwritten_memory_is_nan(monkeypatch):
    fused.checked_operations.cache_clear()
    fused._say_once.cache_clear()
    new_empty = torch.Tensor.new_empty

    def poisoned(*arguments, **options):
        tensor = new_empty(*arguments, **options)
        return tensor.fill_(torch.nan) if tensor.is_floating_point() else tensor

    monkeypatch.setattr(torch.Tensor, "new_empty", poisoned)


def workload(frozen=True, relative=True):
    return fused.Workload(DEVICE, torch.float16, 1, 16, relative, gelu=True, frozen=frozen, rate=0.0 if frozen else 0.1)


def attention_results(attend, lengths, dtype, relative, rate, heads=2, spare_reach=0):
    torch.manual_seed(0)
    packing = Packing(random_batch(lengths), DEVICE)
    shapes = [
        (sum(lengths), heads, 16),
        (sum(lengths), 3, heads, 16),
        (2 * (max(lengths) + spare_reach) + 1, 2, heads, 16),
    ]
    direction, qkv, distances = (torch.randn(shape, device=DEVICE).to(dtype).requires_grad_() for shape in shapes)
    context = attend(qkv, distances if relative else None, packing, rate)
    return context, *torch.autograd.grad(context, [qkv, distances] if relative else [qkv], direction)


def assert_attention_is_right(attend, dtype, tolerance, **case):
    expected = attention_results(attend_by_definition, dtype=torch.float32, **case)
    for found, wanted in zip(attention_results(attend, dtype=dtype, **case), expected, strict=True):
        assert (found.float() - wanted).abs().max() <= tolerance * wanted.abs().max()


class TestKernels:
    # Triton chooses its interpreter when it is first imported, so without a GPU these run in a process of their own.
    __test__ = ON_GPU or os.environ.get("TRITON_INTERPRET") == "1"

    @pytest.mark.parametrize(("relative", "rate"), [(True, 0.2), (False, 0.2), (True, 0.0)])
    def test_attention_and_its_gradients_around_tile_edges(self, relative, rate):
        lengths = (
            [1, 2, 31, 32, 33, 3, 4, 5, 65] if relative and rate else [33, 1, 32]
        )  # more sequences than shares, once
        assert_attention_is_right(kernel.attend, EXACT, DTYPES[EXACT], lengths=lengths, relative=relative, rate=rate)

    @pytest.mark.parametrize("dtype", DTYPES)
    def test_each_precision_with_a_table_wider_than_the_batch(self, dtype):
        case = {"lengths": [40, 2], "relative": True, "rate": 0.1, "heads": 1, "spare_reach": 45}
        assert_attention_is_right(kernel.attend, dtype, DTYPES[dtype], **case)

    @pytest.mark.parametrize(
        ("kind", "lengths"),
        [("deberta-v2", TILE_EDGES if ON_GPU else [1, 2, 63, 64]), ("deberta-v3", [512]), ("bert", [1, 33])],
        ids=str,
    )
    def test_training_matches_transformers(self, kind, lengths):
        config = CONFIGS[kind](num_hidden_layers=1, num_attention_heads=1)
        stock, batch = random_encoder(config).to(DEVICE), random_batch(lengths)
        encoder = copy.deepcopy(stock).to(EXACT)
        encoder.operations = fused.fused_operations(workload(frozen=False))
        if max(lengths) == 512 and not ON_GPU:  # the interpreter's time goes by the number of tiles
            encoder.operations = Operations(attend=partial(kernel.attend, tiling=kernel.Tiling(size=128)))
        found, expected = encoder(batch), stock_hidden(stock, batch)
        tolerance = HALF_ENCODER if ON_GPU else 1e-4
        assert worst_token_error(found, expected) < tolerance
        assert_same_gradients(gradients(encoder, found), gradients(stock, expected), tolerance)

    @pytest.mark.parametrize("kind", CONFIGS)
    def test_half_precision_inference_matches_transformers(self, kind):
        stock, batch = (
            random_encoder(CONFIGS[kind](hidden_size=48, num_attention_heads=3)),
            random_batch([33, 2] if ON_GPU else [9, 2]),
        )
        encoder = copy.deepcopy(stock).freeze(DEVICE).half()
        encoder.operations = fused.fused_operations(workload())
        with torch.inference_mode():
            assert worst_token_error(encoder(batch).cpu(), stock_hidden(stock, batch)) < HALF_ENCODER

    @pytest.mark.parametrize("frozen", [True, False])
    def test_sound_kernels_pass_their_trial_and_leave_the_seed_alone(self, frozen, caplog):
        torch.manual_seed(0)
        expected = torch.rand(3, device=DEVICE)
        torch.manual_seed(0)
        with torch.inference_mode():
            assert fused.checked_operations(workload(frozen)).attend is kernel.attend
        assert torch.equal(torch.rand(3, device=DEVICE), expected)
        assert not caplog.records

    @pytest.mark.parametrize(
        ("module", "name", "broken", "reason"),
        [
            (kernel, "attend", lambda qkv, _, *rest: attend_by_definition(qkv, None, *rest), "attention differs"),
            (kernel, "attend", lambda *arguments: attend_by_definition(*arguments) * torch.nan, "attention differs"),
            (kernel, "attend", lambda *_: 1 / 0, "division by zero"),
            (pointwise, "add_norm", lambda norm, update, _: norm(update), "layer norm differs"),
        ],
    )
    def test_a_failed_trial_gives_pytorch_and_one_warning(self, module, name, broken, reason, monkeypatch, caplog):
        monkeypatch.setattr(module, name, broken)
        with caplog.at_level(logging.WARNING):
            assert fused.checked_operations(workload()) == Operations()
            assert fused.checked_operations(workload()._replace(gelu=False)) == Operations()
        assert [reason in record.getMessage() for record in caplog.records] == [True]


@pytest.mark.skipif(TestKernels.__test__, reason="the kernel tests run in this process")
def test_kernels_under_the_interpreter():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", f"{__file__}::TestKernels"]
    result = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.skipif(not ON_GPU, reason="needs a GPU")
@pytest.mark.parametrize("switch", ["1", "0"])
@pytest.mark.parametrize("kind", CONFIGS)
def test_a_gpu_takes_the_kernels_unless_they_are_switched_off(kind, switch, monkeypatch, caplog):
    monkeypatch.setenv("NOTESCORE_KERNELS", switch)
    stock, batch = random_encoder(CONFIGS[kind](hidden_size=128)), random_batch([*TILE_EDGES, 511, 512])
    encoder = copy.deepcopy(stock).freeze(DEVICE)
    with torch.inference_mode():
        assert worst_token_error(encoder(batch).cpu(), stock_hidden(stock, batch)) < 3 * HALF_ENCODER
    assert fused.checked_operations.cache_info().currsize == int(switch)
    assert not caplog.records
