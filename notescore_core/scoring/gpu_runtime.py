"""Runs a model on a spare GPU, and on the CPU when every card is busy or too small, or one fails."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from notescore_core.config.cards import inventory
from notescore_core.config.gpu_memory import scoring_tokens
from notescore_core.config.gpus import free_memory, spare_card
from notescore_core.config.shape import encoder_shape
from notescore_core.errors import first_line
from notescore_core.model.windows import Window
from notescore_core.scoring.runtime import Hits, Runtime

if TYPE_CHECKING:
    from notescore_core.scoring.torch_runtime import TorchRuntime

FEWEST_TOKENS, MOST_TOKENS = 1_024, 32_768  # in a batch
log = logging.getLogger(__name__)


class GpuRuntime:
    """A job takes a card at its first `read`, and gives it back at `close`. PyTorch is imported only for a card."""

    windows_per_call = 2_048

    def __init__(self, folder: Path, on_cpu: Callable[[], Runtime]) -> None:
        self._folder, self._on_cpu = folder, cache(on_cpu)
        self._torch: TorchRuntime | None = None  # between jobs its weights wait in main memory
        self._place: Literal["gpu", "cpu"] | None = None  # of the job under way
        self._claim = ExitStack()

    def read(self, windows: Sequence[Window], outputs: Sequence[np.ndarray], floor: float) -> Hits:
        if self._place != "cpu":
            try:
                hits = self._on_gpu().read(windows, outputs, floor)
                if np.isnan(hits.probability).any():
                    raise ArithmeticError("the GPU's results are not numbers")
                return hits
            except Exception as error:  # also memory that another program holds, a lost card or a broken CUDA library
                log.warning("Scoring on the CPU: %s.", first_line(error))
            self._place, self._torch = "cpu", None
            self._claim.close()
        return self._on_cpu().read(windows, outputs, floor)

    def close(self) -> None:
        with self._claim:
            place, self._place = self._place, None
            if self._torch and place == "gpu":
                self._torch.move_to("cpu")

    def _on_gpu(self) -> Runtime:
        if self._torch and self._place == "gpu":
            return self._torch
        shape = encoder_shape(self._folder)
        roomy = [card for card in inventory().usable if scoring_tokens(shape, card) >= FEWEST_TOKENS]
        card = self._claim.enter_context(spare_card(sorted(roomy, key=lambda card: not card.has_bfloat16)))
        if not card:
            raise LookupError("no GPU is free" if roomy else "no GPU has the memory for this model")
        from notescore_core.scoring.torch_runtime import TorchRuntime

        self._claim.callback(free_memory)
        self._torch = self._torch or TorchRuntime(self._folder)
        self._torch.move_to(f"cuda:{card.index}", min(scoring_tokens(shape, card), MOST_TOKENS))
        self._place = "gpu"
        return self._torch
