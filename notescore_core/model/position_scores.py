"""DeBERTa's content-to-position and position-to-content scores in plain PyTorch, without a gather."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

CPU_BLOCK = 64  # rows: a block needs only the distances it can reach, which are about half of all


def position_tables(distances: Tensor, longest: int, scale: float) -> Tensor:
    """What queries and what keys are multiplied by: [2, heads, 2 * longest - 1, size], by other token minus own."""
    reach = len(distances) // 2
    queries, keys = (distances[reach - longest + 1 : reach + longest] * scale).permute(1, 2, 0, 3)
    return torch.stack([keys.flip(1), queries])


def position_scores(query_key: Tensor, tables: Tensor) -> Tensor:
    """From queries and keys [..., 2, heads, length, size] to the sum of both terms, [..., heads, length, length]."""
    return _PositionScores.apply(query_key, tables)


class _PositionScores(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, query_key: Tensor, tables: Tensor) -> Tensor:
        ctx.save_for_backward(query_key, tables)
        length = query_key.shape[-2]
        terms = query_key.new_empty(*query_key.shape[:-1], length)
        for rows, near in _blocks(length, tables):
            terms[..., rows, :] = _by_token(query_key[..., rows, :] @ tables[:, :, near].mT)
        to_position, to_content = terms.unbind(-4)
        return to_position + to_content.mT

    @staticmethod
    def backward(ctx: Any, d_scores: Tensor) -> tuple[Tensor, Tensor]:
        query_key, tables = ctx.saved_tensors
        d_query_key, d_tables = torch.empty_like(query_key), torch.zeros_like(tables)
        for rows, near in _blocks(query_key.shape[-2], tables):
            own, table = query_key[..., rows, :], tables[:, :, near]
            d_by_distance = own.new_zeros(*own.shape[:-1], table.shape[-2])
            _by_token(d_by_distance).select(-4, 0).copy_(d_scores[..., rows, :])
            _by_token(d_by_distance).select(-4, 1).copy_(d_scores.mT[..., rows, :])
            d_query_key[..., rows, :] = d_by_distance @ table
            d_tables[:, :, near] += (d_by_distance.mT @ own).sum_to_size(table.shape)
        return d_query_key, d_tables


def _blocks(length: int, tables: Tensor) -> Iterator[tuple[slice, slice]]:
    """Rows of the scores, and the part of the tables that those rows need."""
    count = -(-length // CPU_BLOCK) if tables.device.type == "cpu" else 1
    middle = tables.shape[2] // 2
    for block in range(count):
        start, stop = length * block // count, length * (block + 1) // count
        yield slice(start, stop), slice(middle - stop + 1, middle + length - start)


def _by_token(by_distance: Tensor) -> Tensor:
    """A view in which each row starts one place further left: out[i, j] = in[i, rows - 1 - i + j]."""
    *batch, rows, width = by_distance.shape
    return by_distance.as_strided(
        (*batch, rows, width - rows + 1), (*by_distance.stride()[:-2], width - 1, 1), rows - 1
    )
