"""Attention over packed tokens in plain PyTorch: the CPU path, and the reference for the GPU kernels.

Every `attend` function takes the same arguments and returns the context, [tokens, heads, size]:

- `qkv`: queries, keys and values, [tokens, 3, heads, size].
- `distances`: DeBERTa's position queries and keys, [2 * reach + 1, 2, heads, size], or None for BERT. Row
  `reach + i - j` is for token i attending to token j, and `reach` is at least the longest sequence.
- `packing`: the sequences. Each attends only to itself.
- `rate`: the dropout on the attention weights.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from notescore_core.model.packed.by_sequence import BySequence, by_token
from notescore_core.model.packed.packing import Packing
from notescore_core.model.packed.products import rounded_up

Attend = Callable[[Tensor, Tensor | None, Packing, float], Tensor]


def score_scale(size: int, distances: Tensor | None) -> float:
    """DeBERTa sums three products where BERT has one."""
    return (size * (1 if distances is None else 3)) ** -0.5


def attend(qkv: Tensor, distances: Tensor | None, packing: Packing, rate: float) -> Tensor:
    return (attend_each if qkv.device.type == "cpu" else attend_grouped)(qkv, distances, packing, rate)


def position_tables(distances: Tensor, longest: int, scale: float) -> Tensor:
    """What queries, then keys, are multiplied by: [2 * heads, 2 * longest - 1, size], by other token minus own."""
    reach = len(distances) // 2
    queries, keys = (distances[reach - longest + 1 : reach + longest] * scale).permute(1, 2, 0, 3)
    return torch.cat([keys.flip(1), queries])


def attend_each(qkv: Tensor, distances: Tensor | None, packing: Packing, rate: float) -> Tensor:
    """One sequence at a time, which suits a CPU."""
    scale = score_scale(qkv.shape[-1], distances)
    tables = None
    if distances is not None:  # with room for the distances to a sequence's padding
        room = rounded_up(packing.longest) - packing.longest
        tables = functional.pad(position_tables(distances, packing.longest, scale), (0, 0, room, room))
    return BySequence.apply(qkv, tables, packing.lengths, scale, rate)


def attend_padded(qkv: Tensor, real: Tensor, tables: Tensor | None, scale: float, rate: float) -> Tensor:
    """One group: [sequences, width, 3, heads, size] to [sequences, width, heads, size]."""
    query, key, value = (part.transpose(1, 2) for part in qkv.unbind(2))
    mask = real[:, None, None, :]
    if tables is not None:
        width, middle = qkv.shape[1], tables.shape[1] // 2
        by_distance = torch.cat([query, key], dim=1) @ tables[:, middle - width + 1 : middle + width].mT
        to_position, to_content = by_token(by_distance).chunk(2, dim=1)
        mask = (to_position + to_content.mT).masked_fill(~mask, -torch.inf).contiguous()
    return functional.scaled_dot_product_attention(query, key, value, mask, rate, scale=scale).transpose(1, 2)


def attend_grouped(
    qkv: Tensor, distances: Tensor | None, packing: Packing, rate: float, attend_group: Callable = attend_padded
) -> Tensor:
    """Sequences of similar length together: a little padding buys a GPU few, large operations."""
    scale = score_scale(qkv.shape[-1], distances)
    tables = None if distances is None else position_tables(distances, packing.longest, scale)
    return packing.unpad([attend_group(group.pad(qkv), group.real, tables, scale, rate) for group in packing.groups])
