"""The latest state of an unfinished job.

The schedule, the order of the data and the dropout masks are functions of the seed and the position, so weights,
optimizer and position are all that there is to keep.
"""

import logging
import os
import shutil
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import torch

from notescore_core.files import read_versioned, remove, write_json
from notescore_core.training.engines import Engine

FORMAT = 1
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Position:
    """How far a job has come."""

    step: int = 0
    epoch: int = 0
    steps_into_epoch: int = 0


class Checkpoints:
    """One folder a checkpoint, renamed when every rank has written its part. Only then is the one before removed."""

    def __init__(self, scratch: Path, engine: Engine, seconds: float) -> None:
        self._folder = scratch / "checkpoints" / engine.arrangement
        self._engine, self._seconds = engine, seconds
        self._saved_at = time.monotonic()

    def due(self) -> bool:
        return time.monotonic() - self._saved_at >= self._seconds

    def restore(self) -> Position:
        latest = max(self._folder.glob("step-*"), default=None)
        if latest is None:
            if self._engine.rank == 0 and (other := next(self._folder.parent.glob("*/step-*"), None)):
                log.warning("Starting afresh: %s was saved under other zero settings, and resumes under those.", other)
            return Position()
        position = Position(**read_versioned(latest / "position.json", FORMAT)["position"])
        self._engine.load_state(latest)
        return position

    def save(self, position: Position) -> None:
        partial, whole = self._folder / "partial", self._folder / f"step-{position.step:09d}"
        leader = self._engine.rank == 0
        if leader:
            remove(partial)
            partial.mkdir(parents=True)
        self._wait_for_ranks()
        try:
            self._engine.save_state(partial)
            self._wait_for_ranks()
            if leader:
                write_json(partial / "position.json", {"format": FORMAT, "position": asdict(position)})
                _flush(partial)
                partial.rename(whole)
        except BaseException:
            shutil.rmtree(partial, ignore_errors=True)  # on a full disk, this gives the space back
            raise
        if leader:
            for older in set(self._folder.glob("step-*")) - {whole}:
                remove(older)
        self._saved_at = time.monotonic()

    def remove(self) -> None:
        """Those of other arrangements too."""
        remove(self._folder.parent)

    def _wait_for_ranks(self) -> None:
        self._engine.total(torch.zeros(1, device=self._engine.device))


def _flush(folder: Path) -> None:
    """Without this, a power cut could take the new checkpoint after the old one has gone."""
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("r+b") as file:
            os.fsync(file.fileno())
