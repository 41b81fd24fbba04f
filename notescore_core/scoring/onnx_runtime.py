"""Runs a model's ONNX form on the CPU."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path

import numpy as np

from notescore_core.config.cpu import cores
from notescore_core.model.onnx.session import feed, open_session
from notescore_core.model.windows import Window
from notescore_core.scoring.runtime import Hits


class OnnxRuntime:
    """One window a call, on one thread. int8 scales each call by its own range, so a batch would let one note's
    scores move another's. Independent calls also keep the cores busier than one call spread over them."""

    def __init__(self, graph: Path) -> None:
        self._session = open_session(graph)
        self._workers = cores()
        self.windows_per_call = 32 * self._workers

    def read(self, windows: Sequence[Window], outputs: Sequence[np.ndarray], floor: float) -> Hits:
        with ThreadPoolExecutor(self._workers) as pool:
            hits = list(pool.map(self._hits, range(len(windows)), windows, outputs, repeat(floor)))
        return Hits(*map(np.concatenate, zip(*hits, strict=True)))

    def _hits(self, index: int, window: Window, outputs: np.ndarray, floor: float) -> Hits:
        (logits,) = self._session.run(None, feed(window))
        probabilities = np.exp(-np.logaddexp(0, -logits[window.own, outputs]))
        kept = probabilities >= floor
        kept[probabilities.argmax(axis=0), np.arange(len(outputs))] = True
        token, slot = kept.nonzero()
        return Hits(np.full(len(token), index), slot, token, probabilities[kept])
