"""Chooses between the GPU kernels and plain PyTorch: for each step, the fastest that is right on this GPU.

Every candidate computes the same function and holds no state, so ranks and resumed jobs may choose differently.
"""

import logging
import math
import os
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import torch

from notescore_core.errors import first_line
from notescore_core.model.packed.operations import Operations
from notescore_core.model.packed.trial import TOLERANCE, Workload, check, milliseconds, undisturbed

__all__ = ["Workload", "pick_operations"]

CLEAR_WIN = 0.95  # of an earlier candidate's time, so that noise seldom changes the choice


class Outcome(NamedTuple):
    function: Callable
    milliseconds: float = math.inf
    failure: str | None = None


def pick_operations(work: Workload) -> Operations:
    if work.device.type != "cuda" or work.dtype not in TOLERANCE or os.environ.get("NOTESCORE_KERNELS") == "0":
        return Operations()
    return checked_operations(work)


@cache
def checked_operations(work: Workload) -> Operations:
    try:
        return Operations(**{step: _winner(outcomes) for step, outcomes in try_candidates(work).items()})
    except ImportError as error:  # Triton runs on Linux only
        _say_once(first_line(error))
        return Operations()


def try_candidates(work: Workload) -> dict[str, dict[str, Outcome]]:
    """By step and name, with PyTorch's own last."""
    tried = {}
    with undisturbed(work):
        for step, fused in candidates(work).items():
            plain = getattr(Operations(), step)
            tried[step] = {name: _try(step, function, work) for name, function in fused.items()}
            # Timing takes Triton's launcher, which may be what has failed.
            has_rival = not all(outcome.failure for outcome in tried[step].values())
            tried[step]["PyTorch"] = Outcome(plain, milliseconds(step, plain, work) if has_rival else math.inf)
    return tried


def candidates(work: Workload) -> dict[str, dict[str, Callable]]:
    from notescore_core.model.packed.kernels import attention, pointwise

    found: dict[str, dict[str, Callable]] = {
        "attend": {str(tiling): partial(attention.attend, tiling=tiling) for tiling in attention.TILINGS}
    }
    if work.frozen:
        found["add_norm"] = {"one kernel": pointwise.add_norm}
    if work.frozen and work.gelu:
        found["expand"] = {"GELU in the product": pointwise.dense_gelu}
    return found


def _try(step: str, function: Callable, work: Workload) -> Outcome:
    try:
        check(step, function, work)
        return Outcome(function, milliseconds(step, function, work))
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # no C compiler, too little shared memory, wrong results: each fails in its own way
        return Outcome(function, failure=first_line(error))


def _winner(outcomes: dict[str, Outcome]) -> Callable:
    best, *others = (outcome for outcome in outcomes.values() if not outcome.failure)
    if not others:
        _say_once(next(iter(outcomes.values())).failure)
    for outcome in others:
        if outcome.milliseconds < CLEAR_WIN * best.milliseconds:
            best = outcome
    return best.function


@cache
def _say_once(reason: str) -> None:
    logging.getLogger(__name__).warning("A GPU kernel can't be used (%s). PyTorch takes its place.", reason)
