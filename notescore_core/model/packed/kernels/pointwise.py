"""What lies between a layer's matrix products, fused. For inference: none of it has a backward pass."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def add_norm_rows(
    update: tl.tensor,  # overwritten with the result
    residual: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    epsilon: tl.tensor,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    columns = tl.arange(0, BLOCK)
    real = columns < WIDTH
    places = tl.program_id(0).to(tl.int64) * WIDTH + columns
    summed = tl.load(update + places, real, 0).to(tl.float32) + tl.load(residual + places, real, 0).to(tl.float32)
    centred = tl.where(real, summed - tl.sum(summed) / WIDTH, 0.0)
    normed = centred * tl.rsqrt(tl.sum(centred * centred) / WIDTH + epsilon)
    normed = normed * tl.load(weight + columns, real, 0) + tl.load(bias + columns, real, 0)
    tl.store(update + places, normed.to(update.dtype.element_ty), real)


def add_norm(norm: Any, update: Tensor, residual: Tensor) -> Tensor:
    """`norm(update + residual)` in one pass over memory, in the place of `update`."""
    update, (tokens, width) = update.contiguous(), update.shape
    with torch.cuda.device_of(update):
        add_norm_rows[(tokens,)](
            update,
            residual.contiguous(),
            norm.weight,
            norm.bias,
            norm.eps,
            width,
            triton.next_power_of_2(width),
            enable_fp_fusion=True,
        )
    return update


def dense_gelu(block: Any, hidden: Tensor) -> Tensor:
    """GELU as the matrix product's last step. cuBLAS uses the tanh form, which is within 0.0005 of the exact one."""
    return torch._addmm_activation(block.dense.bias, hidden, block.dense.weight.T, use_gelu=True)
