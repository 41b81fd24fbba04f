"""Attention over packed tokens in plain PyTorch: the CPU path, and the reference for the GPU kernel."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from notescore_core.model.dropout import dropout
from notescore_core.model.layout import Layout


class Distances(NamedTuple):
    """DeBERTa's position queries and keys, [2 * reach + 1, heads, head size] each.

    Row `reach + i - j` holds the vectors for token i attending to token j.
    """

    queries: Tensor
    keys: Tensor


def attend(
    query: Tensor, key: Tensor, value: Tensor, distances: Distances | None, layout: Layout, rate: float
) -> Tensor:
    """Each sequence attends to itself. Takes and returns [tokens, heads, head size]; `rate` is the dropout."""
    method = attend_each if query.device.type == "cpu" else attend_grouped
    return method(query, key, value, distances, layout, rate)


def attend_each(
    query: Tensor, key: Tensor, value: Tensor, distances: Distances | None, layout: Layout, rate: float
) -> Tensor:
    """One sequence at a time: nothing is padded, and the scores stay in a CPU's cache."""
    sequences = zip(*(part.split(layout.lengths) for part in (query, key, value)), strict=True)
    return torch.cat([_attend(q[None], k[None], v[None], distances, None, rate).squeeze(0) for q, k, v in sequences])


def attend_grouped(
    query: Tensor, key: Tensor, value: Tensor, distances: Distances | None, layout: Layout, rate: float
) -> Tensor:
    """Sequences of similar length together: a little padding buys a GPU few, large operations."""
    outputs = []
    for group in layout.groups:
        q, k, v = (
            part.index_select(0, group.tokens.flatten()).unflatten(0, group.tokens.shape)
            for part in (query, key, value)
        )
        outputs.append(_attend(q, k, v, distances, group.real[:, None, None, :], rate))
    return layout.unpad(outputs)


def score_scale(head_size: int, distances: Distances | None) -> float:
    """DeBERTa sums three products where BERT has one."""
    return (head_size * (3 if distances else 1)) ** -0.5


def _attend(
    query: Tensor, key: Tensor, value: Tensor, distances: Distances | None, real: Tensor | None, rate: float
) -> Tensor:
    """Takes and returns [sequences, length, heads, head size]."""
    query, key, value = (part.transpose(1, 2) for part in (query, key, value))
    scale = score_scale(query.shape[-1], distances)
    bias = _position_scores(query * scale, key * scale, distances) if distances else None
    if query.device.type == "cpu" and (rate or distances):  # torch's fused CPU attention trains with neither
        scores = (query * scale) @ key.mT
        if bias is not None:
            scores += bias
        if real is not None:
            scores = scores.masked_fill(~real, -torch.inf)
        return (dropout(scores.softmax(-1), rate) @ value).transpose(1, 2)
    mask = real if bias is None else bias if real is None else bias.masked_fill(~real, -torch.inf)
    return functional.scaled_dot_product_attention(query, key, value, mask, rate, scale=scale).transpose(1, 2)


def _position_scores(query: Tensor, key: Tensor, distances: Distances) -> Tensor:
    """Content-to-position plus position-to-content scores, [sequences, heads, length, length]."""
    length, reach = query.shape[2], len(distances.keys) // 2
    near = slice(reach - length + 1, reach + length)
    to_position = query @ distances.keys[near].flip(0).permute(1, 2, 0)
    to_content = key @ distances.queries[near].permute(1, 2, 0)
    return _Skew.apply(to_position) + _Skew.apply(to_content).mT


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
