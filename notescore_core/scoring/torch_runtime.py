"""Runs a model in PyTorch."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from notescore_core.model.packed import Packed, token_batches
from notescore_core.model.span_model import SpanModel
from notescore_core.model.windows import Window
from notescore_core.scoring.runtime import Hits


class TorchRuntime:
    """On the CPU, until whoever holds a card moves it there."""

    windows_per_call = 64

    def __init__(self, folder: Path) -> None:
        self._model = SpanModel.load(folder)
        self.move_to("cpu")

    def move_to(self, device: str, batch_tokens: int = 1_024) -> None:
        self._device, self._batch_tokens = torch.device(device), batch_tokens
        self._model.freeze(self._device)

    @torch.inference_mode()
    def read(self, windows: Sequence[Window], outputs: Sequence[np.ndarray], floor: float) -> Hits:
        batches = token_batches([len(window.ids) for window in windows], self._batch_tokens)
        # Every batch is queued before any result is read, so the device never waits for Python in between.
        queued = [self._probabilities([windows[i] for i in batch], [outputs[i] for i in batch]) for batch in batches]
        hits = [_hits(batch, probabilities, floor) for batch, probabilities in zip(batches, queued, strict=True)]
        return Hits(*map(np.concatenate, zip(*hits, strict=True)))

    def _probabilities(self, windows: list[Window], outputs: list[np.ndarray]) -> Tensor:
        """[window, own token, slot], with -1 where a window has fewer tokens or outputs than another."""
        packed = Packed.of(windows)
        firsts, stops = np.array([(window.own.start, window.own.stop) for window in windows]).T + packed.starts
        tokens = firsts[:, None] + np.arange((stops - firsts).max())
        tokens[tokens >= stops[:, None]] = -1
        counts = np.array([len(wanted) for wanted in outputs])
        columns = np.full((len(windows), counts.max()), -1)
        columns[np.arange(counts.max()) < counts[:, None]] = np.concatenate(outputs)

        rows_BL1, columns_B1F = self._send(tokens[:, :, None]), self._send(columns[:, None, :])
        logits_BLF = self._model(packed)[rows_BL1, columns_B1F]
        return logits_BLF.sigmoid().masked_fill((rows_BL1 < 0) | (columns_B1F < 0), -1)

    def _send(self, array: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(array)
        return tensor.pin_memory().to(self._device, non_blocking=True) if self._device.type == "cuda" else tensor


def _hits(batch: np.ndarray, probabilities_BLF: Tensor, floor: float) -> Hits:
    # The top of a column that holds NaN is that NaN, so the predictor gets to see it.
    top = torch.zeros_like(probabilities_BLF, dtype=torch.bool).scatter_(1, probabilities_BLF.argmax(1, True), True)
    kept = (top | (probabilities_BLF >= floor)) & (probabilities_BLF != -1)
    window, token, slot = kept.nonzero().cpu().numpy().T
    return Hits(batch[window], slot, token, probabilities_BLF[kept].cpu().numpy())
