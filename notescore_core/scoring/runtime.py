"""What the predictor asks of whatever runs the model."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from notescore_core.model.windows import Window


class Hits(NamedTuple):
    """Parallel arrays, with an entry for each token and output that reaches the floor or is that output's top."""

    window: np.ndarray
    slot: np.ndarray  # which of the outputs asked of that window
    token: np.ndarray  # counted from the window's `own_start`
    probability: np.ndarray


class Runtime(Protocol):
    windows_per_call: int  # enough to keep the hardware busy

    def read(self, windows: Sequence[Window], outputs: Sequence[np.ndarray], floor: float) -> Hits:
        """Score each window's own tokens on the head's outputs that are listed for it."""
        ...
