"""A note with what is known about it, token by token."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from notescore_core.model.tokens import TokenizedNote


class Text(NamedTuple):
    """A stretch of a real or made-up note."""

    ids: np.ndarray  # int[L]
    targets: np.ndarray  # float[L, F]


@dataclass(frozen=True, eq=False)
class Example:
    note: TokenizedNote
    features: np.ndarray  # int[F]: its case's items, as indices into the model's
    targets: np.ndarray  # float[L, F]; NaN is unknown
    unplaced: tuple[int, ...] = ()  # columns whose item is in the note, though nobody said where

    @property
    def known(self) -> np.ndarray:
        """bool[F]: the pairs that have a mark."""
        known = np.asarray(~np.isnan(self.targets).all(axis=0))
        known[list(self.unplaced)] = True
        return known

    @property
    def present(self) -> np.ndarray:
        """bool[F]: the pairs whose item is in the note."""
        present = np.asarray((self.targets >= 0.5).any(axis=0))
        present[list(self.unplaced)] = True
        return present
