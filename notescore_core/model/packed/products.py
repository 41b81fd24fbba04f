"""Linear layers, in the fastest arithmetic that a CPU has for them."""

import os
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# oneDNN compiles and keeps a kernel for each shape that it meets: gigabytes of them, unless sizes are rounded up.
SIZE_STEP = 16
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "400")  # for the encoders that run padded, in any shape
os.environ.setdefault("LRU_CACHE_CAPACITY", "1")  # PyTorch's second cache in front of it, which saves no time


def rounded_up(size: int) -> int:
    return size + -size % SIZE_STEP


def with_spare_rows(hidden: Tensor) -> Tensor:
    """Rows of zeros at the end give a CPU's products one of a few shapes."""
    return functional.pad(hidden, (0, 0, 0, rounded_up(len(hidden)) - len(hidden))) if hidden.is_cpu else hidden


@cache
def prefers_onednn() -> bool:
    """PyTorch multiplies float32 with Intel's MKL, which leaves the AVX-512 of other makers' CPUs unused."""
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return torch.backends.mkl.is_available() and has_avx512 and "Intel" not in torch.cpu.get_capabilities()["cpu_name"]


def dense(hidden: Tensor, *layers: nn.Linear) -> Tensor:
    """The layers' outputs side by side, from one matrix product where the weights are at hand."""
    if hasattr(layers[0].weight, "ds_id"):  # ZeRO-3 gathers a layer's weights only while the layer is called
        return _joined([layer(hidden) for layer in layers], dim=1)
    weight, bias = _joined([layer.weight for layer in layers]), _joined([layer.bias for layer in layers])
    if hidden.is_cpu and weight.dtype == torch.float32 and prefers_onednn() and not torch.is_autocast_enabled("cpu"):
        return OneDnnLinear.apply(hidden, weight, bias)
    return functional.linear(hidden, weight, bias)


def project(hidden: Tensor, layers: Sequence[nn.Linear], heads: int) -> Tensor:
    """[rows, layers, heads, size]."""
    return dense(hidden, *layers).unflatten(1, (len(layers), heads, -1))


def _joined(parts: list[Tensor], dim: int = 0) -> Tensor:
    return torch.cat(parts, dim) if len(parts) > 1 else parts[0]


class OneDnnLinear(torch.autograd.Function):
    """PyTorch has this product only as an operator for its compiler, with no gradient."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(hidden, weight)
        return _times_transposed(hidden, weight, bias)

    @staticmethod
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor, ...]:
        hidden, weight = ctx.saved_tensors
        d_output = d_output.contiguous()
        return _times_transposed(d_output, weight.T), _times_transposed(d_output.T, hidden.T), d_output.sum(0)


def _times_transposed(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(left, right, bias, "none", [], "")
