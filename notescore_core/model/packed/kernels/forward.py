"""Attention with a running softmax: the scores never reach memory."""

import triton
import triton.language as tl

from notescore_core.model.packed.kernels.tiles import LOG2_E, load_band, load_rows, locate, position_scores, store_rows


@triton.jit(do_not_specialize=["reach"])
def attention_forward(
    qkv: tl.tensor,
    distances: tl.tensor,  # None for BERT
    kept: tl.tensor,  # [tokens, heads, width] the dropout mask, or None
    bounds: tl.tensor,  # [sequences + 1]
    context: tl.tensor,  # out [tokens, heads, size]
    log_totals: tl.tensor,  # out [tokens, heads] log2 of the softmax's denominator
    reach: tl.tensor,
    width: tl.tensor,  # the longest sequence, in whole tiles
    scale: tl.tensor,
    kept_scale: tl.tensor,
    HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """One program for each tile of queries and head."""
    PART: tl.constexpr = HEADS * SIZE
    start, length, first = locate(bounds, width, TILE)
    if first >= length:
        return
    head = tl.program_id(1)
    qkv += start * 3 * PART + head * SIZE
    rows = first + tl.arange(0, TILE)
    query = load_rows(qkv, rows, length, 3 * PART, SIZE)
    if distances is not None:
        ahead = load_band(query, distances + head * SIZE, reach, first, 0, PART)

    peak = tl.full([TILE], -1e30, tl.float32)
    total = tl.zeros([TILE], tl.float32)
    mixed = tl.zeros([TILE, SIZE], tl.float32)
    for other in range(0, length, TILE):
        columns = other + tl.arange(0, TILE)
        key = load_rows(qkv + PART, columns, length, 3 * PART, SIZE)
        value = load_rows(qkv + 2 * PART, columns, length, 3 * PART, SIZE)
        scores = tl.dot(query, tl.trans(key))
        if distances is not None:
            behind = load_band(query, distances + head * SIZE, reach, first - other - TILE, 0, PART)
            scores += position_scores(ahead, behind, key)
            ahead = behind  # the next tile's distances are one band lower
        scores = tl.where(columns[None, :] < length, scores * (scale * LOG2_E), -1e30)

        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp2(scores - new_peak[:, None])
        fade = tl.exp2(peak - new_peak)
        total = total * fade + tl.sum(weights, 1)
        if kept is not None:
            keep = load_rows(kept + (start * HEADS + head) * width + other, rows, length, HEADS * width, TILE)
            weights = tl.where(keep != 0, weights, 0.0)
        mixed = mixed * fade[:, None] + tl.dot(weights.to(value.dtype), value)
        peak = new_peak

    store_rows(context + start * PART + head * SIZE, rows, length, PART, mixed * (kept_scale / total)[:, None])
    tl.store(log_totals + (start + rows) * HEADS + head, peak + tl.log2(total), mask=rows < length)
