"""Which of the machine's cards the installed PyTorch can use, and why not the others. Imports no torch."""

import json
import platform
import runpy
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from typing import Any, NamedTuple

from notescore_core.config import nvidia

GIB = 2**30
OLDEST = 75  # Turing. PyTorch's CUDA 13 builds have no code for earlier cards
BFLOAT16_FROM = 80  # Ampere
DRIVER_SECONDS = 120  # waking eight idle cards can take half a minute; a wedged driver never answers


@dataclass(frozen=True)
class Card:
    index: int  # among the visible cards, as PyTorch counts them
    uuid: str
    name: str
    memory: int  # bytes
    capability: int  # 86 is sm_86

    @property
    def has_bfloat16(self) -> bool:
        return self.capability >= BFLOAT16_FROM

    def __str__(self) -> str:
        return f"GPU {self.index} ({self.name}, {self.memory / GIB:.1f} GiB)"


class Inventory(NamedTuple):
    usable: tuple[Card, ...] = ()
    unused: tuple[str, ...] = ()  # a message for each other card


@cache
def inventory() -> Inventory:
    if (platform.system(), platform.machine()) == ("Darwin", "arm64"):
        return Inventory(unused=("Apple's GPU is not used: notescore runs on NVIDIA cards and on CPUs.",))
    answer = _ask_driver()
    if "error" in answer:
        return Inventory(unused=(f"No GPU is used: NVIDIA's driver failed ({answer['error']}). Check `nvidia-smi`.",))
    obstacles = {(card := Card(**found)): _obstacle(card, answer["cuda"]) for found in answer.get("cards", ())}
    return Inventory(
        tuple(card for card, obstacle in obstacles.items() if not obstacle),
        tuple(f"{card} is not used: {obstacle}." for card, obstacle in obstacles.items() if obstacle),
    )


def _ask_driver() -> dict[str, Any]:
    command = [sys.executable, "-I", "-S", nvidia.__file__]
    try:
        return dict(json.loads(subprocess.run(command, capture_output=True, check=True, timeout=DRIVER_SECONDS).stdout))
    except subprocess.SubprocessError:
        return {"error": "it crashed or gave no answer"}


def _obstacle(card: Card, driver_cuda: int) -> str | None:
    """The driver gives CUDA 12.8 as 12080."""
    if card.capability < OLDEST:
        return f"it is sm_{card.capability}, and notescore needs sm_{OLDEST} (a T4 or an RTX 20) or newer"
    if not (built_for := _torch_cuda()):
        return "this PyTorch has no CUDA, as is its default on Windows. Install a CUDA build from pytorch.org"
    # A driver runs every release of its own major version.
    if driver_cuda // 1000 < (needed := int(built_for.partition(".")[0])):
        has = f"{driver_cuda // 1000}.{driver_cuda % 1000 // 10}"
        return f"the NVIDIA driver is for CUDA {has}, and this PyTorch needs {needed}.0 or newer. Update the driver"
    return None


def _torch_cuda() -> str | None:
    version: str | None = runpy.run_path(str(distribution("torch").locate_file("torch/version.py")))["cuda"]
    return version
