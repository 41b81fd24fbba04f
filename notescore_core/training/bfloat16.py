"""Runs a model on lasting bfloat16 copies of its encoder's matrices.

Autocast alone allocates a copy of each matrix and of its gradient in every pass. On a CPU, faulting those pages in
costs several times as much as filling them.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn


class Bfloat16Copies:
    """Call it in the model's place, under autocast. Gradients reach the model's own weights, in float32."""

    def __init__(self, model: Any) -> None:
        self._model = model
        layers = model.encoder.named_modules(prefix="encoder")
        self._weights = {f"{name}.weight": layer.weight for name, layer in layers if isinstance(layer, nn.Linear)}
        self._copies = {name: weight.detach().bfloat16().requires_grad_() for name, weight in self._weights.items()}
        for name, weight in self._weights.items():
            self._copies[name].register_post_accumulate_grad_hook(partial(_hand_on, weight, torch.empty_like(weight)))

    def __call__(self, *inputs: Any) -> Tensor:
        return torch.func.functional_call(self._model, self._copies, inputs, tie_weights=False)

    @torch.no_grad()
    def refresh(self) -> None:
        """After any change to the model's weights."""
        for name, weight in self._weights.items():
            self._copies[name].copy_(weight)


def _hand_on(weight: Tensor, room: Tensor, copy: Tensor) -> None:
    assert copy.grad is not None
    weight.grad = room.copy_(copy.grad) if weight.grad is None else weight.grad.add_(copy.grad)
    copy.grad = None
