"""What the training loop is asked to do, and what it reports."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from notescore_core.config.hardware import Device, Zero

if TYPE_CHECKING:
    from notescore_core.training.phases import Phase


@dataclass(frozen=True)
class Job:
    """One phase of training. It is picklable, so that other processes can take it on."""

    phase: "Phase"
    start: str | Path  # an encoder or a saved model
    out: Path  # the trained model's folder, which appears only when whole
    scratch: Path  # checkpoints of this job alone; the same folder on the next attempt resumes it
    seed: int
    max_tokens: int
    zero: Zero = field(default_factory=Zero)
    device: Device = field(default_factory=Device)


@dataclass(frozen=True)
class Step:
    """One optimizer step."""

    step: int  # from 1
    done: float  # the share of the job that is finished
    loss: float
    learning_rate: float
    tokens: int  # in this step, over all ranks


Report = Callable[[Step], None]
