"""Several linear layers on one input."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


def project(hidden: Tensor, layers: Sequence[nn.Linear], heads: int) -> Tensor:
    """[rows, layers, heads, size], from one matrix product where the weights are at hand."""
    if hasattr(layers[0].weight, "ds_id"):  # ZeRO-3 gathers a layer's weights only while the layer is called
        joined = torch.cat([layer(hidden) for layer in layers], dim=1)
    else:
        weight, bias = torch.cat([layer.weight for layer in layers]), torch.cat([layer.bias for layer in layers])
        joined = functional.linear(hidden, weight, bias)
    return joined.unflatten(1, (len(layers), heads, -1))
