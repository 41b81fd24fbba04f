"""Attention on a CPU, one sequence at a time: the scores stay in the cache.

The backward pass is written out because autograd's spends as long copying and summing slices as it does multiplying.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from notescore_core.model.packed.dropout import draw_kept
from notescore_core.model.packed.products import rounded_up

BLOCK = 64  # tokens: a block of them can reach only about half of the distances


class BySequence(torch.autograd.Function):
    """`tables` is what `attention.position_tables` returns, or None for BERT."""

    @staticmethod
    def forward(ctx: Any, qkv: Tensor, tables: Tensor | None, lengths: list[int], scale: float, rate: float) -> Tensor:
        context, saved = torch.empty_like(qkv[:, 0]), []
        for rows, out in zip(qkv.split(lengths), context.split(lengths), strict=True):
            query, key, value = sequence = _by_head(rows)
            scores = _scaled_product(query, key.mT, scale)
            if tables is not None:
                _add_position_scores(scores, sequence, tables)
            scores[..., len(rows) :] = -torch.inf
            weights = scores.softmax(-1)
            kept = draw_kept(weights.shape, rate) if rate else None
            _by_row(_scaled_product(weights if kept is None else weights * kept, value, 1 / (1 - rate)), out)
            if any(ctx.needs_input_grad):
                saved += [sequence, weights, kept]
        ctx.save_for_backward(tables, *saved)
        ctx.lengths, ctx.scale, ctx.rate = lengths, scale, rate
        return context

    @staticmethod
    def backward(ctx: Any, d_context: Tensor) -> tuple[Tensor | None, ...]:
        tables, *saved = ctx.saved_tensors
        d_qkv = d_context.new_empty(len(d_context), 3, *d_context.shape[1:])
        d_tables = None if tables is None else torch.zeros_like(tables)
        pieces = (whole.split(ctx.lengths) for whole in (d_qkv, d_context / (1 - ctx.rate)))
        for d_rows, d_out, sequence, weights, kept in zip(*pieces, saved[::3], saved[1::3], saved[2::3], strict=True):
            query, key, value = sequence
            d_query, d_key, d_value = d_sequence = torch.empty_like(sequence)
            d_out, used = _by_head(d_out), weights if kept is None else weights * kept
            torch.bmm(used.mT, d_out, out=d_value)
            d_scores = (d_out @ value.mT).mul_(used)
            d_scores.addcmul_(weights, d_scores.sum(-1, keepdim=True), value=-1)
            d_query.baddbmm_(d_scores, key, beta=0, alpha=ctx.scale)
            d_key.baddbmm_(d_scores.mT, query, beta=0, alpha=ctx.scale)
            if d_tables is not None:
                _add_position_gradients(d_sequence, d_tables, d_scores, sequence, tables)
            _by_row(d_sequence, d_rows)
        return d_qkv, d_tables, None, None, None


def _by_head(rows: Tensor) -> Tensor:
    """From [length, ..., size] to [..., length, size]. oneDNN multiplies bfloat16, so that length is rounded up."""
    length = rounded_up(len(rows)) if rows.dtype == torch.bfloat16 else len(rows)
    by_head = rows.new_zeros(*rows.shape[1:-1], length, rows.shape[-1])
    by_head[..., : len(rows), :] = rows.movedim(0, -2)
    return by_head


def _by_row(by_head: Tensor, out: Tensor) -> None:
    out.copy_(by_head.movedim(-2, 0)[: len(out)])


def _scaled_product(left: Tensor, right: Tensor, scale: float) -> Tensor:
    return torch.baddbmm(left.new_empty(()), left, right, beta=0, alpha=scale)


def _add_position_scores(scores: Tensor, sequence: Tensor, tables: Tensor) -> None:
    own = _queries_then_keys(sequence)
    for rows, near in _blocks(own.shape[1], tables):
        to_position, to_content = by_token(own[:, rows] @ tables[:, near].mT).chunk(2)
        scores[:, rows].add_(to_position)
        scores[:, :, rows].add_(to_content.mT)


def _add_position_gradients(
    d_sequence: Tensor, d_tables: Tensor, d_scores: Tensor, sequence: Tensor, tables: Tensor
) -> None:
    own, d_own = _queries_then_keys(sequence), _queries_then_keys(d_sequence)
    for rows, near in _blocks(own.shape[1], tables):
        d_by_distance = own.new_zeros(len(own), rows.stop - rows.start, near.stop - near.start)
        d_to_position, d_to_content = by_token(d_by_distance).chunk(2)
        d_to_position.copy_(d_scores[:, rows])
        d_to_content.copy_(d_scores.mT[:, rows])
        d_own[:, rows].add_(d_by_distance @ tables[:, near])
        d_tables[:, near].baddbmm_(d_by_distance.mT, own[:, rows])


def _queries_then_keys(sequence: Tensor) -> Tensor:
    """A view [2 * heads, length, size]."""
    return sequence[:2].flatten(0, 1)


def _blocks(length: int, tables: Tensor) -> Iterator[tuple[slice, slice]]:
    """Some tokens, and the part of the tables that they need."""
    count, middle = -(-length // BLOCK), tables.shape[1] // 2
    for block in range(count):
        start, stop = length * block // count, length * (block + 1) // count
        yield slice(start, stop), slice(middle - stop + 1, middle + length - start)


def by_token(by_distance: Tensor) -> Tensor:
    """A view, where a gather would copy: out[..., i, j] = in[..., i, rows - 1 - i + j]."""
    rows, width = by_distance.shape[-2:]
    if rows == 1:
        return by_distance
    slanted = by_distance.flatten(-2)[..., rows - 1 : -1].unflatten(-1, (rows, width - 1))
    return slanted[..., : width - rows + 1]
