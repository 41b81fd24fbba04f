"""The Triton kernels on a GPU where there is one, and otherwise under Triton's interpreter."""

import copy
import math
import os
import subprocess
import sys
from functools import partial

import pytest
import torch

from notescore_core.model import encoder as encoders
from notescore_core.model.packed import fused, trial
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


def fused_operations(work):
    return Operations(**{step: next(iter(forms.values())) for step, forms in fused.candidates(work).items()})


@pytest.fixture
def short_trial(monkeypatch):
    """The interpreter's time goes by the number of tiles."""
    for name in ("CHECKED_LENGTHS", "SCORED_LENGTHS", "TRAINED_LENGTHS"):
        monkeypatch.setattr(trial, name, (9,))


def set_clock(monkeypatch, *times):
    """The times of the attention's candidates that pass, PyTorch's last. The other steps' forms all tie."""
    left = list(times)
    monkeypatch.setattr(fused, "milliseconds", lambda step, *_: left.pop(0) if step == "attend" else 1.0)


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
        encoder.operations = fused_operations(workload(frozen=False))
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
        encoder.operations = fused_operations(workload())
        with torch.inference_mode():
            assert worst_token_error(encoder(batch).cpu(), stock_hidden(stock, batch)) < HALF_ENCODER

    @pytest.mark.parametrize("frozen", [True, False])
    def test_sound_kernels_pass_their_trial_and_leave_the_seed_alone(self, frozen, monkeypatch):
        monkeypatch.setattr(trial, "SCORED_LENGTHS", (9, 5))
        monkeypatch.setattr(trial, "TRAINED_LENGTHS", (9, 5))
        torch.manual_seed(0)
        expected = torch.rand(3, device=DEVICE)
        torch.manual_seed(0)
        with torch.inference_mode():
            tried = fused.try_candidates(workload(frozen))
        assert torch.equal(torch.rand(3, device=DEVICE), expected)
        assert [len(outcomes) for outcomes in tried.values()] == ([4, 2, 2] if frozen else [4])
        for outcomes in tried.values():
            assert all(not each.failure and 0 < each.milliseconds < math.inf for each in outcomes.values()), outcomes

    @pytest.mark.parametrize("frozen", [True, False])
    @pytest.mark.parametrize(("times", "winner"), [((1, 0.97, 2, 2), 0), ((3, 2, 1, 2), 2), ((3, 3, 3, 1), None)])
    def test_the_clearly_fastest_candidate_is_kept(self, frozen, times, winner, monkeypatch, caplog):
        monkeypatch.setattr(fused, "check", lambda *_: None)
        set_clock(monkeypatch, *times)
        attend = fused.checked_operations(workload(frozen)).attend
        assert attend is Operations().attend if winner is None else attend.keywords["tiling"] == kernel.TILINGS[winner]
        assert not caplog.records

    def test_a_tiling_that_fails_leaves_the_others(self, short_trial, monkeypatch, caplog):
        monkeypatch.setattr(kernel, "TILINGS", (kernel.Tiling(size=24), kernel.Tiling()))
        set_clock(monkeypatch, 1, 2)
        assert fused.checked_operations(workload()).attend.keywords["tiling"] == kernel.Tiling()
        assert not caplog.records

    @pytest.mark.parametrize(
        ("module", "step", "broken", "reason"),
        [
            (kernel, "attend", lambda qkv, _, *rest, tiling: attend_by_definition(qkv, None, *rest), "differs"),
            (kernel, "attend", lambda *arguments, tiling: attend_by_definition(*arguments) * torch.nan, "differs"),
            (kernel, "attend", lambda *_, tiling: 1 / 0, "division by zero"),
            (pointwise, "add_norm", lambda norm, update, _: norm(update), "differs"),
        ],
    )
    def test_a_failed_trial_gives_pytorch_and_one_warning(
        self, module, step, broken, reason, short_trial, monkeypatch, caplog
    ):
        monkeypatch.setattr(module, step, broken)
        for work in workload(), workload()._replace(gelu=False):
            assert getattr(fused.checked_operations(work), step) is getattr(Operations(), step)
        assert [reason in message for message in caplog.messages] == [True]

    def test_a_trial_in_the_middle_of_a_step_and_its_choice_change_no_gradient(self, short_trial, monkeypatch):
        """As for two ranks, or a job and its resumption. The trial runs in the first forward pass, with dropout on."""
        stock, batch = random_encoder(CONFIGS["deberta-v3"](num_hidden_layers=1)).train(), random_batch([9, 4])
        monkeypatch.setattr(encoders, "pick_operations", fused.checked_operations)
        found = []
        for times in (1, 2, 2, 2), (), (2, 2, 1, 2):  # the second finds the first's choice made
            if times:
                fused.checked_operations.cache_clear()
                set_clock(monkeypatch, *times)
            encoder = copy.deepcopy(stock).to(DEVICE, torch.float16)
            encoder.checkpoint_activations()
            torch.manual_seed(0)
            found.append(gradients(encoder, encoder(batch)))
        assert_same_gradients(found[1], found[0], 0)
        assert_same_gradients(found[2], found[0], HALF_ENCODER)


def test_without_a_c_compiler_pytorch_is_used_with_one_warning(monkeypatch, caplog):
    def launch(*_):
        raise RuntimeError("Failed to find C compiler.")

    monkeypatch.setattr(fused, "check", launch)
    monkeypatch.setattr(fused, "milliseconds", launch)
    assert fused.checked_operations(workload()) == Operations()
    assert ["C compiler" in message for message in caplog.messages] == [True]


def test_without_triton_pytorch_is_used_with_one_warning(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "notescore_core.model.packed.kernels", None)
    assert fused.checked_operations(workload()) == fused.checked_operations(workload(frozen=False)) == Operations()
    assert len(caplog.records) == 1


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
