"""Attention over packed tokens in plain PyTorch: the CPU path, and the reference for the GPU kernels.

Every `attend` function takes the same arguments and returns the context, [tokens, heads, size]:

- `qkv`: queries, keys and values, [tokens, 3, heads, size].
- `distances`: DeBERTa's position queries and keys, [2 * reach + 1, 2, heads, size], or None for BERT. Row
  `reach + i - j` is for token i attending to token j, and `reach` is at least the longest sequence.
- `layout`: the sequences. Each attends only to itself.
- `rate`: the dropout on the attention weights.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from notescore_core.model.dropout import dropout
from notescore_core.model.layout import Layout

Attend = Callable[[Tensor, Tensor | None, Layout, float], Tensor]


def score_scale(size: int, distances: Tensor | None) -> float:
    """DeBERTa sums three products where BERT has one."""
    return (size * (1 if distances is None else 3)) ** -0.5


def attend(qkv: Tensor, distances: Tensor | None, layout: Layout, rate: float) -> Tensor:
    return (attend_each if qkv.device.type == "cpu" else attend_grouped)(qkv, distances, layout, rate)


def attend_each(qkv: Tensor, distances: Tensor | None, layout: Layout, rate: float) -> Tensor:
    """One sequence at a time: nothing is padded, and the scores stay in a CPU's cache."""
    scale = score_scale(qkv.shape[-1], distances)
    tables = None if distances is None else _position_tables(distances, layout.longest, scale)
    contexts = []
    for sequence in qkv.split(layout.lengths):
        query, key, value = (part.transpose(0, 1) for part in sequence.unbind(1))
        if tables is None and rate == 0:  # all that torch's fused CPU attention can do
            context = functional.scaled_dot_product_attention(query[None], key[None], value[None]).squeeze(0)
        else:
            scores = (query * scale) @ key.mT
            if tables is not None:
                scores += _position_scores(query, key, *tables)
            context = dropout(scores.softmax(-1), rate) @ value
        contexts.append(context.transpose(0, 1))
    return torch.cat(contexts)


def attend_grouped(qkv: Tensor, distances: Tensor | None, layout: Layout, rate: float) -> Tensor:
    """Sequences of similar length together: a little padding buys a GPU few, large operations."""
    scale = score_scale(qkv.shape[-1], distances)
    tables = None if distances is None else _position_tables(distances, layout.longest, scale)
    contexts = []
    for group in layout.groups:
        query, key, value = (part.transpose(1, 2) for part in group.pad(qkv).unbind(2))
        mask = group.real[:, None, None, :]
        if tables is not None:
            mask = _position_scores(query, key, *tables).masked_fill(~mask, -torch.inf).contiguous()
        context = functional.scaled_dot_product_attention(query, key, value, mask, rate, scale=scale)
        contexts.append(context.transpose(1, 2))
    return layout.unpad(contexts)


def _position_tables(distances: Tensor, longest: int, scale: float) -> tuple[Tensor, Tensor]:
    """What queries and what keys are multiplied by, [heads, 2 * longest - 1, size], by other token minus own."""
    reach = len(distances) // 2
    queries, keys = (distances[reach - longest + 1 : reach + longest] * scale).unbind(1)
    return keys.flip(0).transpose(0, 1), queries.transpose(0, 1)


def _position_scores(query: Tensor, key: Tensor, for_query: Tensor, for_key: Tensor) -> Tensor:
    """Content-to-position plus position-to-content scores, [..., heads, length, length]."""
    length, middle = query.shape[-2], for_query.shape[1] // 2
    near = slice(middle - length + 1, middle + length)
    return _Skew.apply(query @ for_query[:, near].mT) + _Skew.apply(key @ for_key[:, near].mT).mT


class _Skew(torch.autograd.Function):
    """[..., n, 2n - 1] by distance to [..., n, n] by token: out[i, j] = in[i, n - 1 - i + j]. A view, not a gather."""

    @staticmethod
    def forward(ctx: Any, by_distance: Tensor) -> Tensor:
        return _diagonals(by_distance.contiguous())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        by_distance = gradient.new_zeros(*gradient.shape[:-1], 2 * gradient.shape[-1] - 1)
        _diagonals(by_distance).copy_(gradient)
        return by_distance


def _diagonals(by_distance: Tensor) -> Tensor:
    *batch, length, width = by_distance.shape
    strides = (*by_distance.stride()[:-2], width - 1, 1)
    return by_distance.as_strided((*batch, length, length), strides, by_distance.storage_offset() + length - 1)
