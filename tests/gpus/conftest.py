"""Made-up machines. The driver is a real library, loaded as NVIDIA's is, and the locks are real."""

import shutil
import subprocess
import sys
from contextlib import ExitStack, nullcontext
from pathlib import Path

import pytest
from filelock import FileLock

from notescore_core.config import cards, gpus, placement

CARDS = {  # MiB and compute capability
    "GTX 1080": (8192, 61),
    "V100": (32_500, 70),
    "MX450": (1800, 75),
    "RTX 2070": (7980, 75),
    "T4": (14_930, 75),
    "RTX 4060": (7940, 89),
    "RTX 3080": (10_000, 86),
    "RTX 3060": (12_040, 86),
    "RTX 4090": (24_210, 89),
    "H100": (81_000, 90),
}


@pytest.fixture(scope="session")
def mock_driver(tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("the mock driver needs Linux and a C compiler")
    folder, source = tmp_path_factory.mktemp("driver"), Path(__file__).with_name("driver.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", folder / "libcuda.so.1", source], check=True)
    return folder


@pytest.fixture
def machine(mock_driver, tmp_path, monkeypatch):
    """A function that installs the named cards."""

    def install(*names, driver=13_000, torch_cuda="13.2", status=0):
        monkeypatch.setenv("MOCK_CARDS", "\n".join("{} {} {}".format(*CARDS[name], name) for name in names))
        monkeypatch.setenv("MOCK_CUDA", str(driver))
        monkeypatch.setenv("MOCK_STATUS", str(status))
        monkeypatch.setattr(cards, "_torch_cuda", lambda: torch_cuda)
        cards.inventory.cache_clear()

    monkeypatch.setenv("LD_LIBRARY_PATH", str(mock_driver))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # so that what the test leaves there is undone
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setattr(gpus, "_on_device", lambda card: nullcontext())
    monkeypatch.setattr(gpus, "LOCK_FOLDER", tmp_path)
    placement._say_once.cache_clear()
    yield install
    cards.inventory.cache_clear()


@pytest.fixture
def other_job(machine, tmp_path):
    """A function with which another job holds the card of that index."""
    with ExitStack() as held:
        yield lambda index: held.enter_context(FileLock(tmp_path / f"{bytes([index] * 16).hex()}.lock", timeout=0))
