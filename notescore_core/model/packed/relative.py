"""DeBERTa's relative positions, from the embedding table to each layer's vectors by distance."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from notescore_core.model.packed.dropout import dropout, rate_of
from notescore_core.model.packed.packing import Packing
from notescore_core.model.packed.products import project

Distances = Callable[[Any], Tensor | None]  # from a layer's attention module to the `distances` that `attend` takes


def project_distances(stack: Any, packing: Packing, reach: int) -> Distances:
    """Only the buckets within `reach` are projected, once for the whole batch."""
    buckets, bucket_of_distance = _buckets(reach, stack.position_buckets, stack.max_relative_positions)
    table, rows = stack.rel_embeddings(packing.send(buckets)), packing.send(bucket_of_distance)
    if "layer_norm" in stack.norm_rel_ebd:
        table = stack.LayerNorm(table)

    def of_layer(attention: Any) -> Tensor:
        dropped = dropout(table, rate_of(attention.pos_dropout))
        projected = project(dropped, (attention.query_proj, attention.key_proj), attention.num_attention_heads)
        return projected[rows] if projected.is_cuda else projected.index_select(0, rows)  # each sums in a fixed order

    return of_layer


@lru_cache(maxsize=1024)
def _buckets(reach: int, count: int, farthest: int) -> tuple[np.ndarray, np.ndarray]:
    """The table's rows that distances -reach..reach use, and which of them each distance uses."""
    from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position

    signed = make_log_bucket_position(torch.arange(-reach, reach + 1, device="cpu"), count, farthest).long().numpy()
    return np.unique((signed + count).clip(0, 2 * count - 1), return_inverse=True)


class DistanceCache:
    """A frozen encoder's distances, projected once for all its batches.

    Tensors count their in-place changes, but fused optimizers and DeepSpeed write past that count. They only write
    to parameters that take or hold gradients, though, so nothing is kept for an encoder that has any.
    """

    def __init__(self) -> None:
        self._stamp: list[tuple[int, int]] = []
        self._held: list[Tensor] = []  # so that no other tensor can take a stamped address
        self._projected: dict[Any, Tensor | None] = {}

    def get(self, transformer: Any, packing: Packing, frozen: bool) -> Distances:
        stack = transformer.encoder
        if not frozen:
            self._stamp, self._held, self._projected = [], [], {}
            return project_distances(stack, packing, packing.longest)
        stamp = [(weight.data_ptr(), weight._version) for weight in stack.parameters()]
        if stamp != self._stamp:
            of_layer = project_distances(stack, packing, transformer.config.max_position_embeddings)
            self._projected = {layer.attention.self: of_layer(layer.attention.self) for layer in stack.layer}
            self._stamp, self._held = stamp, [weight.detach() for weight in stack.parameters()]
        return self._projected.__getitem__
