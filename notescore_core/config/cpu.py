"""What this CPU can do, known without importing PyTorch."""

import os

from numpy._core._multiarray_umath import __cpu_features__


def cpu_has_bfloat16() -> bool:
    """Without these instructions it is emulated, several times slower than float32."""
    held_back = os.environ.get("ATEN_CPU_CAPABILITY", "avx512") != "avx512"  # PyTorch's own switch
    return __cpu_features__.get("AVX512BF16", False) and not held_back
