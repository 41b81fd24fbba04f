"""Checks and times one form of a layer's step, on random inputs of a model's shape."""

import timeit
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from notescore_core.model.packed import Packed
from notescore_core.model.packed.operations import Operations
from notescore_core.model.packed.packing import Packing

CHECKED_LENGTHS = (1, 64, 75)  # less than a tile, whole ones, and several with a ragged end
# Scoring reads many notes of like length, and training a few of any.
SCORED_LENGTHS = tuple(range(185, 225))
TRAINED_LENGTHS = tuple(range(140, 280, 14))
TOLERANCE = {torch.float16: 0.005, torch.bfloat16: 0.03}  # of the relative error against float32


class Workload(NamedTuple):
    """All that decides which kernels are compiled."""

    device: torch.device
    dtype: torch.dtype
    heads: int
    head_size: int
    relative: bool
    gelu: bool
    frozen: bool  # no gradients and no dropout
    rate: float  # of the dropout on attention weights


@contextmanager
def undisturbed(work: Workload) -> Iterator[None]:
    """A trial leaves no trace on the caller's random numbers, and takes none of the caller's modes."""
    with (
        _forked_random(work),
        torch.inference_mode(False),
        torch.set_grad_enabled(not work.frozen),
        torch.autocast(work.device.type, enabled=False),
    ):
        yield


def check(step: str, function: Callable, work: Workload) -> None:
    """Raises unless the results, and in training the gradients, are right."""
    if step == "attend":
        from notescore_core.model.packed.kernels.reference import attend_by_definition

        inputs, results = _attention_inputs(work, CHECKED_LENGTHS), []
        for attend, dtype in ((function, work.dtype), (attend_by_definition, torch.float32)):
            with _forked_random(work):
                results.append(_attention(attend, work._replace(dtype=dtype), *inputs))
        pairs = list(zip(*results, strict=True))
    else:
        arguments = _pointwise_inputs(step, work, sum(CHECKED_LENGTHS))
        expected = getattr(Operations(), step)(*arguments)  # first, as a kernel may overwrite its input
        pairs = [(function(*arguments), expected)]
    for found, expected in pairs:
        if not (found.float() - expected.float()).norm() <= TOLERANCE[work.dtype] * expected.float().norm():
            raise ArithmeticError(f"its `{step}` differs from PyTorch's")


def milliseconds(step: str, function: Callable, work: Workload) -> float:
    """For one layer of a usual batch; in training, forward and backward."""
    lengths = SCORED_LENGTHS if work.frozen else TRAINED_LENGTHS
    if step == "attend":
        call = partial(_attention, function, work, *_attention_inputs(work, lengths))
    else:
        call = partial(function, *_pointwise_inputs(step, work, sum(lengths)))
    if work.device.type == "cpu":  # Triton's interpreter
        return 1000 * timeit.timeit(call, number=1)
    from triton.testing import do_bench

    with torch.cuda.device(work.device):
        return float(do_bench(call, warmup=5, rep=25, return_mode="median"))


def _attention_inputs(work: Workload, lengths: tuple[int, ...]) -> tuple[Packing, list[Tensor], Tensor]:
    tokens, shape = np.zeros(sum(lengths), np.int64), (work.heads, work.head_size)
    packing = Packing(Packed(tokens, tokens, np.array(lengths)), work.device)
    distances = [_random(work, 2 * packing.longest + 1, 2, *shape)] if work.relative else []
    return packing, [_random(work, len(tokens), 3, *shape), *distances], _random(work, len(tokens), *shape)


def _attention(
    attend: Callable, work: Workload, packing: Packing, inputs: list[Tensor], d_context: Tensor
) -> list[Tensor]:
    leaves = [each.detach().to(work.dtype).requires_grad_(not work.frozen) for each in inputs]
    context = attend(leaves[0], leaves[1] if work.relative else None, packing, work.rate)
    return [context, *(() if work.frozen else torch.autograd.grad(context, leaves, d_context.to(work.dtype)))]


def _pointwise_inputs(step: str, work: Workload, tokens: int) -> tuple[Any, ...]:
    width = work.heads * work.head_size
    if step == "expand":
        dense = nn.Linear(width, 4 * width, device=work.device, dtype=work.dtype)
        return nn.Sequential(OrderedDict(dense=dense, intermediate_act_fn=nn.GELU())), _random(work, tokens, width)
    norm = nn.LayerNorm(width, device=work.device, dtype=work.dtype)
    norm.weight.normal_()
    norm.bias.normal_()
    return norm, _random(work, tokens, width), _random(work, tokens, width)


def _forked_random(work: Workload) -> AbstractContextManager:
    return torch.random.fork_rng([work.device] if work.device.type == "cuda" else [])


def _random(work: Workload, *shape: int) -> Tensor:
    return torch.randn(shape, device=work.device, dtype=work.dtype)
