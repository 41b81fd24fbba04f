"""Chooses between the GPU kernels and plain PyTorch. A kernel runs only after it has matched PyTorch on this GPU."""

import logging
import os
from contextlib import AbstractContextManager
from functools import cache
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from notescore_core.errors import first_line
from notescore_core.model.packed import Packed
from notescore_core.model.packed.operations import Operations
from notescore_core.model.packed.packing import Packing

TRIAL_LENGTHS = (1, 32, 75)  # less than a tile, a whole one, and several with a ragged end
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


def pick_operations(work: Workload) -> Operations:
    if work.device.type != "cuda" or work.dtype not in TOLERANCE or os.environ.get("NOTESCORE_KERNELS") == "0":
        return Operations()
    return checked_operations(work)


@cache
def checked_operations(work: Workload) -> Operations:
    # The trial leaves no trace on the caller's random numbers, and takes none of the caller's modes.
    with _forked_random(work), torch.inference_mode(False), torch.autocast(work.device.type, enabled=False):
        try:
            operations = fused_operations(work)
            _try_attention(operations, work)
            _try_pointwise(operations, work)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # no Triton, no C compiler, an old GPU or driver: each fails in its own way
            _say_once(first_line(error))
            return Operations()
    return operations


def fused_operations(work: Workload) -> Operations:
    from notescore_core.model.packed.kernels import attention, pointwise

    operations = Operations(attend=attention.attend)
    if work.frozen:
        operations = operations._replace(add_norm=pointwise.add_norm)
    if work.frozen and work.gelu:
        operations = operations._replace(expand=pointwise.dense_gelu)
    return operations


@cache
def _say_once(reason: str) -> None:
    logging.getLogger(__name__).warning("The GPU kernels can't be used (%s). Using the slower PyTorch path.", reason)


def _try_attention(operations: Operations, work: Workload) -> None:
    from notescore_core.model.packed.kernels.reference import attend_by_definition

    tokens = np.zeros(sum(TRIAL_LENGTHS), np.int64)
    packing = Packing(Packed(tokens, tokens, np.array(TRIAL_LENGTHS)), work.device)
    shape = (work.heads, work.head_size)
    inputs = [
        _random(work, len(tokens), 3, *shape),
        *[_random(work, 2 * packing.longest + 1, 2, *shape)] * work.relative,
    ]
    d_context = _random(work, len(tokens), *shape)

    results = []
    for attend, dtype in ((operations.attend, work.dtype), (attend_by_definition, torch.float32)):
        leaves = [each.detach().to(dtype).requires_grad_(not work.frozen) for each in inputs]
        with _forked_random(work), torch.enable_grad():
            context = attend(leaves[0], leaves[1] if work.relative else None, packing, work.rate)
        results.append([context, *(() if work.frozen else torch.autograd.grad(context, leaves, d_context.to(dtype)))])
    for found, expected in zip(*results, strict=True):
        _compare("attention", found, expected)


@torch.no_grad()
def _try_pointwise(operations: Operations, work: Workload) -> None:
    if not work.frozen:
        return
    width = work.heads * work.head_size
    update, residual = _random(work, 16, width), _random(work, 16, width)
    norm = nn.LayerNorm(width, device=work.device, dtype=work.dtype)
    norm.weight.normal_()
    norm.bias.normal_()
    expected = norm(update + residual)
    _compare("layer norm", operations.add_norm(norm, update, residual), expected)
    if work.gelu:
        block = SimpleNamespace(dense=nn.Linear(width, width, device=work.device, dtype=work.dtype))
        _compare("GELU", operations.expand(block, residual), functional.gelu(block.dense(residual)))


def _forked_random(work: Workload) -> AbstractContextManager:
    return torch.random.fork_rng([work.device] if work.device.type == "cuda" else [])


def _random(work: Workload, *shape: int) -> Tensor:
    return torch.randn(shape, device=work.device, dtype=work.dtype)


def _compare(name: str, found: Tensor, expected: Tensor) -> None:
    if not (found.float() - expected.float()).norm() <= TOLERANCE[found.dtype] * expected.float().norm():
        raise ArithmeticError(f"their {name} differs from PyTorch's")
