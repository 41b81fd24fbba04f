"""The attention kernels as one differentiable function, with the interface of `packed/attention.py`."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from notescore_core.model.packed.attention import score_scale
from notescore_core.model.packed.kernels.backward import distance_gradients, score_gradients, token_gradients
from notescore_core.model.packed.kernels.forward import attention_forward
from notescore_core.model.packed.packing import Packing

SHARES = 8  # the distances' gradient is summed in this many parts, so that it fills a large GPU


class Tiling(NamedTuple):
    size: int = 32
    warps: int = 2
    stages: int = 2


TILINGS = (Tiling(), Tiling(warps=4), Tiling(size=64, warps=4))  # those that the first-use trial times
MASK_STEP = 64  # every tiling rounds a batch's width alike, and so draws the same dropout mask


def attend(qkv: Tensor, distances: Tensor | None, packing: Packing, rate: float, tiling: Tiling = TILINGS[0]) -> Tensor:
    kept = draw_kept(qkv, packing, rate, tiling) if rate else None
    distances = None if distances is None else distances.contiguous()
    return _Attention.apply(qkv.contiguous(), distances, kept, packing, rate, tiling)


def draw_kept(qkv: Tensor, packing: Packing, rate: float, tiling: Tiling) -> Tensor:
    """The dropout mask [query, head, key's position]. It comes from torch's generator, which checkpoints save."""
    tokens, _, heads, _ = qkv.shape
    return qkv.new_empty(tokens, heads, _width(packing, tiling), dtype=torch.uint8).bernoulli_(1 - rate)


def _width(packing: Packing, tiling: Tiling) -> int:
    return packing.longest + -packing.longest % max(tiling.size, MASK_STEP)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        qkv: Tensor,
        distances: Tensor | None,
        kept: Tensor | None,
        packing: Packing,
        rate: float,
        tiling: Tiling,
    ) -> Tensor:
        tokens, _, heads, size = qkv.shape
        width = _width(packing, tiling)
        ctx.grid = (len(packing.lengths) * width // tiling.size, heads)
        ctx.scales = {"scale": score_scale(size, distances), "kept_scale": 1 / (1 - rate)}
        ctx.shape = {
            "reach": 0 if distances is None else len(distances) // 2,
            "width": width,
            "HEADS": heads,
            "SIZE": size,
            "TILE": tiling.size,
            "num_warps": tiling.warps,
            "num_stages": tiling.stages,
            "enable_fp_fusion": True,
        }
        context = qkv.new_empty(tokens, heads, size)
        log_totals = qkv.new_empty(tokens, heads, dtype=torch.float32)
        with torch.cuda.device_of(qkv):
            attention_forward[ctx.grid](
                qkv, distances, kept, packing.bounds, context, log_totals, **ctx.scales | ctx.shape
            )
        ctx.save_for_backward(qkv, distances, kept, packing.bounds, context, log_totals)
        return context

    @staticmethod
    def backward(ctx: Any, d_context: Tensor) -> tuple[Tensor | None, ...]:
        qkv, distances, kept, bounds, context, log_totals = ctx.saved_tensors
        tokens, _, heads, _ = qkv.shape
        d_context = d_context.contiguous()
        means = (d_context.float() * context).sum(-1)
        d_scores = qkv.new_empty(tokens, 2, heads, ctx.shape["width"])
        d_qkv, d_distances = torch.empty_like(qkv), None
        score_gradients[ctx.grid](
            qkv, distances, kept, bounds, log_totals, d_context, means, d_scores, d_qkv, **ctx.scales | ctx.shape
        )
        token_gradients[(*ctx.grid, 2)](qkv, distances, bounds, d_scores, d_qkv, **ctx.shape)
        if distances is not None:
            sequences = len(bounds) - 1
            shares = qkv.new_empty(min(SHARES, sequences), *distances.shape, dtype=torch.float32)
            grid = (-(-len(distances) // ctx.shape["TILE"]), heads, 2 * len(shares))
            distance_gradients[grid](qkv, bounds, d_scores, shares, sequences=sequences, **ctx.shape)
            d_distances = shares.sum(0).to(distances.dtype)
        return d_qkv, d_distances, None, None, None, None
