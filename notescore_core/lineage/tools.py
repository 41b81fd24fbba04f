"""What a stage needs from whatever runs it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from notescore_core.training.job import Job, Report


class Tools(Protocol):
    def train(self, job: Job, report: Report) -> None:
        """Runs the job to its end, in this process or in others."""

    def progress(self, description: str, total: float) -> AbstractContextManager[Callable[[float], None]]:
        """Yields the function to call with each amount of work done."""
