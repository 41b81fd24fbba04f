"""Running out of memory or disk, told with the setting to change."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from notescore_core.errors import NotescoreError, TrainingError
from notescore_core.training.job import Job

# PyTorch and safetensors raise plain RuntimeErrors for most of these, so only the text tells them apart.
NO_MEMORY = re.compile(r"out of memory|can't allocate memory|not enough memory|CUBLAS_STATUS_ALLOC_FAILED", re.I)
NO_DISK = re.compile(
    r"no space left|not enough space|quota exceeded|file too large|PytorchStreamWriter failed|unexpected pos", re.I
)


def memory_remedies(job: Job) -> str:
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
    return ", then ".join(remedy for remedy, applies in remedies.items() if applies)


@contextmanager
def explained(job: Job) -> Iterator[None]:
    try:
        yield
    except NotescoreError:
        raise
    except Exception as error:
        if isinstance(error, MemoryError) or NO_MEMORY.search(str(error)):
            raise TrainingError(
                f"Training ({job.phase.name}) ran out of memory. Try --set {memory_remedies(job)}. "
                "These don't change what is learned."
            ) from error
        if NO_DISK.search(str(error)):
            raise TrainingError(
                f"The disk is full, or a quota is reached, at {job.scratch}. Free some space and run again: "
                "finished work and the last checkpoint are kept."
            ) from error
        raise
