"""The steps of a layer that have a fused form, in their plain PyTorch form."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor

from notescore_core.model.packed import attention
from notescore_core.model.packed.products import dense


def _add_norm(norm: Any, update: Tensor, residual: Tensor) -> Tensor:
    return norm(update + residual)


def _expand(block: Any, hidden: Tensor) -> Tensor:
    return block.intermediate_act_fn(dense(hidden, block.dense))


class Operations(NamedTuple):
    attend: attention.Attend = attention.attend
    add_norm: Callable[[Any, Tensor, Tensor], Tensor] = _add_norm
    expand: Callable[[Any, Tensor], Tensor] = _expand  # the feed-forward block's first product and its activation
