"""The machine's GPUs, shared out with file locks: two jobs never get the same one, and a lock dies with its job."""

import ctypes
import gc
import logging
import os
import runpy
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from filelock import FileLock, Timeout

from notescore_core.errors import InputError

# Not TMPDIR, which differs between users and between a scheduler's jobs.
LOCK_FOLDER = Path("/tmp" if os.name == "posix" else tempfile.gettempdir()) / "notescore-gpus"
log = logging.getLogger(__name__)
_claimed: list[int] = []


@cache
def gpu_ids() -> tuple[str, ...]:
    """The UUIDs of the GPUs that PyTorch will see, in its order. Asking the driver spares us PyTorch's import."""
    if not runpy.run_path(str(distribution("torch").locate_file("torch/version.py")))["cuda"]:
        return ()
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return ()
    count = ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return ()
    uuids = [ctypes.create_string_buffer(16) for _ in range(count.value)]
    for index, uuid in enumerate(uuids):
        driver.cuDeviceGetUuid_v2(uuid, index)
    return tuple(uuid.raw.hex() for uuid in uuids)


def gpu_count() -> int:
    return len(gpu_ids())


@contextmanager
def claim_gpus(count: int) -> Iterator[None]:
    """Waits for `count` free GPUs, and makes the first this process's device. Without GPUs it does nothing."""
    if not gpu_ids() or _claimed:
        yield
        return
    if count > gpu_count():
        raise InputError(f"zero.processes is {count}, and this machine has {gpu_count()} GPUs. Set it to at most that.")
    with ExitStack() as locks:
        if not (claim := _lock_free_gpus(count, locks)):
            log.warning("Waiting for %d of this machine's GPUs: other notescore jobs hold them.", count)
        while not claim:
            time.sleep(1)
            claim = _lock_free_gpus(count, locks)
        _claimed.extend(claim)
        locks.callback(_claimed.clear)
        with _on_device(claim[0]):
            yield


def claimed_environment() -> dict[str, str]:
    """The variables under which a child process sees the claimed GPUs and no others."""
    if not _claimed:
        return {}
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else [str(index) for index in range(gpu_count())]
    return {"CUDA_VISIBLE_DEVICES": ",".join(names[index] for index in _claimed)}


def _lock_free_gpus(count: int, locks: ExitStack) -> list[int]:
    """All `count` or none, so that two jobs can't each hold half of what the other waits for."""
    with suppress(FileExistsError):
        LOCK_FOLDER.mkdir()
        LOCK_FOLDER.chmod(0o777)  # every user's jobs take part
    claim = []
    for index, uuid in enumerate(gpu_ids()):
        with suppress(Timeout):
            locks.enter_context(FileLock(LOCK_FOLDER / f"{uuid}.lock", timeout=0, mode=0o666))
            claim.append(index)
        if len(claim) == count:
            return claim
    locks.close()
    return []


@contextmanager
def _on_device(index: int) -> Iterator[None]:
    import torch

    if not torch.cuda.is_available():
        raise InputError(
            f"PyTorch {torch.__version__} can't use this machine's GPUs. Update the NVIDIA driver, "
            "or set CUDA_VISIBLE_DEVICES=-1 to work on the CPU."
        )
    torch.cuda.set_device(index)
    try:
        yield
    finally:
        gc.collect()
        torch.cuda.empty_cache()  # the next job on this GPU may be another process
