"""Dropout that is cheap on a CPU, where torch draws one slow random number for each element."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

LEVELS = 2**16


def rate_of(module: nn.Dropout) -> float:
    return module.p if module.training else 0.0


def dropout(values: Tensor, rate: float) -> Tensor:
    if rate == 0:
        return values
    if values.device.type != "cpu":
        return functional.dropout(values, rate)
    # The seed comes from torch's generator, which is the one that checkpoints save and recomputation rewinds.
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(-(-values.numel() // 4))
    dropped = round(rate * LEVELS)
    kept = bits.view(np.uint16)[: values.numel()] >= dropped
    scale = torch.from_numpy(kept.view(np.uint8)).view(values.shape).to(values.dtype).mul_(LEVELS / (LEVELS - dropped))
    return values * scale
