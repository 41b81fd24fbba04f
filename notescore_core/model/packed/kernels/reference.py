"""Attention written as its definition, with the kernels' own dropout mask. Slow: only for checking them."""

import torch
from torch import Tensor

from notescore_core.model.packed.attention import score_scale
from notescore_core.model.packed.kernels.attention import TILINGS, draw_kept
from notescore_core.model.packed.packing import Packing


def attend_by_definition(qkv: Tensor, distances: Tensor | None, packing: Packing, rate: float) -> Tensor:
    """From the same random state, this drops the same weights as `attention.attend`."""
    masks = draw_kept(qkv, packing, rate, TILINGS[0]).split(packing.lengths)
    contexts = []
    for sequence, kept in zip(qkv.split(packing.lengths), masks, strict=True):
        query, key, value = sequence.unbind(1)
        scores = torch.einsum("ihd,jhd->ihj", query, key)
        if distances is not None:
            places = torch.arange(len(sequence), device=qkv.device)
            position_query, position_key = distances[len(distances) // 2 + places[:, None] - places].unbind(2)
            scores = scores + torch.einsum("ihd,ijhd->ihj", query, position_key)
            scores = scores + torch.einsum("ijhd,jhd->ihj", position_query, key)
        weights = (scores * score_scale(qkv.shape[-1], distances)).softmax(-1)
        contexts.append(torch.einsum("ihj,jhd->ihd", weights * kept[..., : len(sequence)] / (1 - rate), value))
    return torch.cat(contexts)
