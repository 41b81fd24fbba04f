"""What a benchmark part returns. Like all that the encoder part imports, it needs only torch and transformers."""

import os
import platform
import re
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path


@dataclass(frozen=True)
class Result:
    """One row of docs/performance.md."""

    work: str  # "Encoder inference, v3-large shape"
    system: str  # "notescore", "transformers, fp16, sorted"
    value: float
    unit: str  # "sequences/s"
    remark: str = ""  # a ratio from the same run: "ours is 2.1x"


def run_part(name: str) -> tuple[str, list[Result]]:
    """The hardware, and what the part measured on it."""
    results = import_module(f"benchmarks.{name}").run()
    return _hardware(), results


def _hardware() -> str:
    import torch

    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text(encoding="utf-8")) if cpuinfo.exists() else None
    cpu = f"{named[1] if named else platform.processor()} ({torch.backends.cpu.get_cpu_capability()})"
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    return f"{cpu}, {os.cpu_count()} cores, {gpu}"
