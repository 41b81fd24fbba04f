"""What the forward and backward attention kernels share.

Scores are symmetric in queries and keys, but for the sign of the distance. So a program holds one tile of its `own`
side (0: queries, 1: keys) and walks over the tiles of the `other`. Parts are laid out as `packed/attention.py` says.
"""

import triton
import triton.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def locate(bounds: tl.tensor, width: tl.tensor, TILE: tl.constexpr) -> tl.tuple:
    """This program's sequence (first token, length) and the place of its tile in it."""
    sequence = tl.program_id(0) // (width // TILE)
    start = tl.load(bounds + sequence)
    return start.to(tl.int64), tl.load(bounds + sequence + 1) - start, tl.program_id(0) % (width // TILE) * TILE


@triton.jit
def load_rows(base: tl.tensor, rows: tl.tensor, count: tl.tensor, stride: tl.tensor, SIZE: tl.constexpr) -> tl.tensor:
    """Zeros for rows outside 0..count."""
    exists = (rows >= 0) & (rows < count)
    return tl.load(base + rows[:, None] * stride + tl.arange(0, SIZE)[None, :], mask=exists[:, None], other=0)


@triton.jit
def store_rows(base: tl.tensor, rows: tl.tensor, count: tl.tensor, stride: tl.tensor, values: tl.tensor) -> None:
    places = base + rows[:, None] * stride + tl.arange(0, values.shape[1])[None, :]
    tl.store(places, values.to(base.dtype.element_ty), mask=((rows >= 0) & (rows < count))[:, None])


@triton.jit
def load_band(
    own: tl.tensor, distances: tl.tensor, reach: tl.tensor, first: tl.tensor, SIDE: tl.constexpr, PART: tl.constexpr
) -> tl.tuple:
    """For a tile's worth of distances (own minus other) from `first` on: own's scores, and the vectors for other."""
    rows = reach + (1 - 2 * SIDE) * (first + tl.arange(0, own.shape[0]))
    for_own = load_rows(distances + (1 - SIDE) * PART, rows, 2 * reach + 1, 2 * PART, own.shape[1])
    for_other = load_rows(distances + SIDE * PART, rows, 2 * reach + 1, 2 * PART, own.shape[1])
    return tl.dot(own, tl.trans(for_own)).to(own.dtype), for_other


@triton.jit
def position_scores(ahead: tl.tuple, behind: tl.tuple, other: tl.tensor) -> tl.tensor:
    """Both position terms of a tile [own, other].

    On and below the tile's diagonal the distance lies in the band `ahead`, above it in the band `behind`, and at place
    (own - other) mod TILE in either. Each token needs each place from just one band, so merge the two, then rotate.
    """
    TILE: tl.constexpr = other.shape[0]
    down, across = tl.arange(0, TILE)[:, None], tl.arange(0, TILE)[None, :]
    by_own = tl.where(across <= down, ahead[0], behind[0])
    by_other = tl.where(down + across < TILE, tl.dot(ahead[1], tl.trans(other)), tl.dot(behind[1], tl.trans(other)))
    place = (down - across) & (TILE - 1)
    return tl.gather(by_own, place, 1).to(tl.float32) + tl.gather(by_other.to(other.dtype), place, 0).to(tl.float32)
