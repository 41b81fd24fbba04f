"""What this CPU can do, known without importing PyTorch."""

import os
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_features__

CGROUP_LIMITS = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")


def cpu_has_bfloat16() -> bool:
    """Without these instructions it is emulated, several times slower than float32."""
    held_back = os.environ.get("ATEN_CPU_CAPABILITY", "avx512") != "avx512"  # PyTorch's own switch
    return __cpu_features__.get("AVX512BF16", False) and not held_back


def cores() -> int:
    """As many as PyTorch would be allowed."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(int(limit), available)) if limit.isdigit() else available


def whole_cores() -> int:
    """A core's second thread adds nothing to matrix products."""
    import psutil  # a bare GPU image lacks it, and training needs only the rest of this module

    return min(cores(), psutil.cpu_count(logical=False) or 1)


def free_memory() -> int:
    """The bytes of main memory that the machine has free, or its container's limit if that is less."""
    import psutil

    limits = (path.read_text().strip() for path in CGROUP_LIMITS if path.exists())
    return min([psutil.virtual_memory().available, *(int(limit) for limit in limits if limit.isdigit())])
