"""Cutting an epoch into optimizer steps, and a step into each rank's forward passes. Both work on row lengths."""

import math
from collections.abc import Sequence

import numpy as np


def cut_steps(lengths: Sequence[int], batch_tokens: int, largest_first: bool = False) -> list[range]:
    """Runs of consecutive rows with about `batch_tokens` tokens each, and no small one left over at the end.

    The hardware has no say in this, so every engine takes the same steps.
    """
    if not lengths:
        return []
    sizes = np.asarray(lengths, dtype=np.int64)
    total = int(sizes.sum())
    step_of_row = (sizes.cumsum() - sizes // 2 - 1) * math.ceil(total / batch_tokens) // total
    edges = [0, *(np.flatnonzero(np.diff(step_of_row)) + 1).tolist(), len(sizes)]
    steps = list(map(range, edges, edges[1:]))
    if largest_first:
        # Two go first, as the optimizer takes its memory at the end of the first step.
        costs = np.add.reduceat(sizes**2, edges[:-1])
        largest = np.argsort(-costs, kind="stable")[:2].tolist()
        steps = [steps[i] for i in reversed(largest)] + [step for i, step in enumerate(steps) if i not in largest]
    return steps


def deal_passes(lengths: Sequence[int], pass_tokens: int, ranks: int) -> list[list[list[int]]]:
    """Row indices by rank and pass. Ranks get the same number of passes, with about the same tokens.

    A pass exceeds `pass_tokens` only if it is a single row, and is empty only if there are too few rows.
    """
    longest_first = sorted(range(len(lengths)), key=lambda row: -lengths[row])
    each = math.ceil(sum(min(length, pass_tokens) for length in lengths) / (pass_tokens * ranks))
    while True:
        passes: list[list[int]] = [[] for _ in range(each * ranks)]
        loads = [0] * len(passes)
        for row in longest_first:
            lightest = loads.index(min(loads))
            passes[lightest].append(row)
            loads[lightest] += lengths[row]
        if all(load <= pass_tokens or len(rows) == 1 for rows, load in zip(passes, loads, strict=True)):
            return [passes[rank::ranks] for rank in range(ranks)]
        each += 1
