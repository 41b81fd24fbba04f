"""Sequences laid end to end, without padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from numpy.typing import ArrayLike


class Row(Protocol):
    """One sequence, special tokens included."""

    @property
    def ids(self) -> np.ndarray: ...

    @property
    def types(self) -> np.ndarray: ...


@dataclass(frozen=True)
class Packed:
    ids: np.ndarray  # int64[tokens]
    types: np.ndarray  # int64[tokens]
    lengths: np.ndarray  # int64[sequences]

    @classmethod
    def of(cls, rows: Sequence[Row]) -> Self:
        return cls(
            np.concatenate([row.ids for row in rows], dtype=np.int64),
            np.concatenate([row.types for row in rows], dtype=np.int64),
            np.array([len(row.ids) for row in rows], dtype=np.int64),
        )

    @property
    def starts(self) -> np.ndarray:
        """Where each sequence begins among the tokens."""
        return np.cumsum(self.lengths) - self.lengths


def token_batches(lengths: ArrayLike, budget: int) -> list[np.ndarray]:
    """Indices into `lengths`, longest first, in batches of at most `budget` tokens. A longer sequence goes alone."""
    lengths = np.asarray(lengths, dtype=np.int64)
    order = np.argsort(-lengths, kind="stable")
    ends = np.cumsum(lengths[order])
    batches, start = [], 0
    while start < len(order):
        before = ends[start - 1] if start else 0
        stop = max(start + 1, int(np.searchsorted(ends, before + budget, side="right")))
        batches.append(order[start:stop])
        start = stop
    return batches
