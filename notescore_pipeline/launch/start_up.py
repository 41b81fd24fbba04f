"""What a process of ours does before its heavy imports."""

import atexit
import gc
import os
import sys


def collect_less() -> None:
    """Importing MLflow or torch sets off dozens of full collections, and exiting one more: a third of a short run."""
    gc.set_threshold(100_000, 20, 100)
    # Triton's bindings print pages about leaks if the last collection is skipped.
    atexit.register(lambda: None if "triton" in sys.modules else gc.freeze())


def share_cores(processes: int) -> None:
    """For each of several processes, whose PyTorch would otherwise take every core."""
    from notescore_core.config.cpu import whole_cores

    os.environ["OMP_NUM_THREADS"] = str(max(whole_cores() // processes, 1))
