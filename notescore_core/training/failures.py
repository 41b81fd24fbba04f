"""Running out of memory or disk, told with what to do about it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from notescore_core.errors import InputError, TrainingError
from notescore_core.files import is_full_disk
from notescore_core.training.job import Job

# PyTorch raises errors of general types for this, so only the text tells them apart.
NO_MEMORY = re.compile(r"out of memory|can't allocate memory|not enough memory|CUBLAS_STATUS_ALLOC_FAILED", re.I)


@contextmanager
def explaining_full_disk(folder: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, TrainingError):
        raise
    except Exception as error:
        if not is_full_disk(error):
            raise
        raise TrainingError(
            f"Can't write in {folder}: the disk is full, failing or over its quota. Free some space and run again; "
            "finished work and the last checkpoint are kept."
        ) from error


@contextmanager
def explaining_no_memory(job: Job) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not (isinstance(error, MemoryError) or NO_MEMORY.search(str(error))):
            raise
        raise TrainingError(
            f"Training ({job.phase.name}) ran out of memory. Try --set {', then '.join(_memory_remedies(job))}. "
            "These don't change what is learned."
        ) from error


def _memory_remedies(job: Job) -> list[str]:
    """The settings that this job could still change, cheapest first."""
    device, zero = job.device, job.zero
    smaller = max(min(device.pass_tokens, job.phase.fit.batch_tokens) // 2, 1)
    remedies = {
        f"device.pass_tokens={smaller}": True,
        "device.activation_checkpointing=true": not device.activation_checkpointing,
        "zero.stage=2 with zero.offload=true": zero.stage < 2,
        "zero.offload=true": zero.stage >= 2 and not zero.offload,
        "zero.stage=3 with more zero.processes": zero.stage < 3,
        "more zero.processes": zero.stage == 3,
    }
    return [remedy for remedy, applies in remedies.items() if applies]
