"""Dropout that is cheap on a CPU, where torch draws one slow random number for each element."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional


def rate_of(module: nn.Dropout) -> float:
    return module.p if module.training else 0.0


def draw_kept(shape: torch.Size, rate: float) -> Tensor:
    """Zeros at `rate` and ones elsewhere, as bytes, from sixteen random bits each."""
    # The seed comes from torch's generator, which is the one that checkpoints save and recomputation rewinds.
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(-(-shape.numel() // 4))
    kept = bits.view(np.uint16)[: shape.numel()] >= round(rate * 2**16)
    return torch.from_numpy(kept.view(np.uint8)).view(shape)


def dropout(values: Tensor, rate: float) -> Tensor:
    if rate == 0:
        return values
    if values.device.type != "cpu":
        return functional.dropout(values, rate)
    return (values * draw_kept(values.shape, rate)).div_(1 - rate)
