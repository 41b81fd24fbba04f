"""Attention's gradients in three passes, without atomic sums, so that a run repeats exactly.

The first pass writes the scores' gradient to memory, once with a row for each query and once with a row for each key:
`d_scores` is [tokens, side, heads, width]. Reading those rows at a slant arranges them by distance.
"""

import triton
import triton.language as tl

from notescore_core.model.packed.kernels.tiles import LOG2_E, load_band, load_rows, locate, position_scores, store_rows


@triton.jit(do_not_specialize=["reach"])
def score_gradients(
    qkv: tl.tensor,
    distances: tl.tensor,
    kept: tl.tensor,
    bounds: tl.tensor,
    log_totals: tl.tensor,
    d_context: tl.tensor,
    mean_d_weights: tl.tensor,  # [tokens, heads] the context times its gradient
    d_scores: tl.tensor,  # out
    d_qkv: tl.tensor,  # out: the values' part
    reach: tl.tensor,
    width: tl.tensor,
    scale: tl.tensor,
    kept_scale: tl.tensor,
    HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """One program for each tile of keys and head. Its tiles are [key, query]."""
    PART: tl.constexpr = HEADS * SIZE
    start, length, first = locate(bounds, width, TILE)
    if first >= length:
        return
    head = tl.program_id(1)
    qkv += start * 3 * PART + head * SIZE
    d_scores += (start * 2 * HEADS + head) * width
    rows = first + tl.arange(0, TILE)
    key = load_rows(qkv + PART, rows, length, 3 * PART, SIZE)
    value = load_rows(qkv + 2 * PART, rows, length, 3 * PART, SIZE)
    if distances is not None:
        ahead = load_band(key, distances + head * SIZE, reach, first, 1, PART)

    d_value = tl.zeros([TILE, SIZE], tl.float32)
    for other in range(0, length, TILE):
        columns = other + tl.arange(0, TILE)
        query = load_rows(qkv, columns, length, 3 * PART, SIZE)
        d_mixed = load_rows(d_context + start * PART + head * SIZE, columns, length, PART, SIZE)
        log_total = tl.load(log_totals + (start + columns) * HEADS + head, mask=columns < length, other=0)
        mean = tl.load(mean_d_weights + (start + columns) * HEADS + head, mask=columns < length, other=0)
        scores = tl.dot(key, tl.trans(query))
        if distances is not None:
            behind = load_band(key, distances + head * SIZE, reach, first - other - TILE, 1, PART)
            scores += position_scores(ahead, behind, query)
            ahead = behind
        real = (rows < length)[:, None] & (columns < length)[None, :]
        weights = tl.exp2(tl.where(real, scores * (scale * LOG2_E) - log_total[None, :], -1e30))

        used, d_weights = weights, tl.dot(value, tl.trans(d_mixed))
        if kept is not None:
            keep = load_rows(kept + (start * HEADS + head) * width + first, columns, length, HEADS * width, TILE)
            factor = tl.where(tl.trans(keep) != 0, kept_scale, 0.0)
            used, d_weights = used * factor, d_weights * factor
        d_value += tl.dot(used.to(value.dtype), d_mixed)
        d_tile = (weights * (d_weights - mean[None, :]) * scale).to(key.dtype)
        store_rows(d_scores + first, columns, length, 2 * HEADS * width, tl.trans(d_tile))
        store_rows(d_scores + HEADS * width + other, rows, length, 2 * HEADS * width, d_tile)

    store_rows(d_qkv + (start * 3 + 2) * PART + head * SIZE, rows, length, 3 * PART, d_value)


@triton.jit
def _load_slanted(
    base: tl.tensor, rows: tl.tensor, offsets: tl.tensor, length: tl.tensor, stride: tl.tensor
) -> tl.tensor:
    """[row, offset] from column row + offset."""
    columns = rows[:, None] + offsets[None, :]
    exists = (rows < length)[:, None] & (columns >= 0) & (columns < length)
    return tl.load(base + rows[:, None] * stride + columns, mask=exists, other=0)


@triton.jit(do_not_specialize=["reach"])
def token_gradients(
    qkv: tl.tensor,
    distances: tl.tensor,
    bounds: tl.tensor,
    d_scores: tl.tensor,
    d_qkv: tl.tensor,  # out: the queries' and keys' parts
    reach: tl.tensor,
    width: tl.tensor,
    HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """One program for each tile of tokens, head and side."""
    PART: tl.constexpr = HEADS * SIZE
    start, length, first = locate(bounds, width, TILE)
    if first >= length:
        return
    head, side = tl.program_id(1), tl.program_id(2)
    d_scores += ((start * 2 + side) * HEADS + head) * width
    qkv += (start * 3 + 1 - side) * PART + head * SIZE
    rows = first + tl.arange(0, TILE)

    gradient = tl.zeros([TILE, SIZE], tl.float32)
    for other in range(0, length, TILE):
        d_tile = load_rows(d_scores + other, rows, length, 2 * HEADS * width, TILE)
        gradient += tl.dot(d_tile, load_rows(qkv, other + tl.arange(0, TILE), length, 3 * PART, SIZE))
    if distances is not None:
        distances += (1 - side) * PART + head * SIZE
        for lowest in range(-first - TILE + 1, length - first, TILE):
            offsets = lowest + tl.arange(0, TILE)
            vectors = load_rows(distances, reach + (2 * side - 1) * offsets, 2 * reach + 1, 2 * PART, SIZE)
            gradient += tl.dot(_load_slanted(d_scores, rows, offsets, length, 2 * HEADS * width), vectors)
    store_rows(d_qkv + (start * 3 + side) * PART + head * SIZE, rows, length, 3 * PART, gradient)


@triton.jit(do_not_specialize=["reach", "sequences"])
def distance_gradients(
    qkv: tl.tensor,
    bounds: tl.tensor,
    d_scores: tl.tensor,
    d_distances: tl.tensor,  # out [shares, 2 * reach + 1, 2, heads, size], to be summed over the shares
    reach: tl.tensor,
    width: tl.tensor,
    sequences: tl.tensor,
    HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """One program for each tile of distances, head, side and share of the sequences."""
    PART: tl.constexpr = HEADS * SIZE
    head, side, share = tl.program_id(1), tl.program_id(2) % 2, tl.program_id(2) // 2
    lowest = tl.program_id(0) * TILE - reach
    offsets = lowest + tl.arange(0, TILE)

    gradient = tl.zeros([TILE, SIZE], tl.float32)
    for sequence in range(share, sequences, tl.num_programs(2) // 2):
        start = tl.load(bounds + sequence)
        length = tl.load(bounds + sequence + 1) - start
        own = qkv + (start.to(tl.int64) * 3 + side) * PART + head * SIZE
        d_rows = d_scores + ((start.to(tl.int64) * 2 + side) * HEADS + head) * width
        for first in range(tl.maximum(0, -lowest - TILE + 1), tl.minimum(length, length - lowest), TILE):
            rows = first + tl.arange(0, TILE)
            d_tile = _load_slanted(d_rows, rows, offsets, length, 2 * HEADS * width)
            gradient += tl.dot(tl.trans(d_tile), load_rows(own, rows, length, 3 * PART, SIZE))

    d_distances += (share * (2 * reach + 1) * 2 + 1 - side) * PART + head * SIZE
    store_rows(d_distances, reach + (2 * side - 1) * offsets, 2 * reach + 1, 2 * PART, gradient)
