"""Runs the command line as a user does, in a fresh process."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from typing import NamedTuple

import psutil


class Cost(NamedTuple):
    seconds: float
    mebibytes: float  # the most memory that was resident at once, in all its processes


def notescore(*arguments: object) -> Cost:
    started, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "notescore_pipeline", *map(str, arguments)]
    with psutil.Popen(command, stderr=subprocess.STDOUT, stdout=(log := tempfile.TemporaryFile())) as process, log:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                workers = (child.memory_info() for child in process.children(recursive=True))
                own = sum(each.rss - getattr(each, "shared", 0) for each in workers)  # libraries count once
                peak = max(peak, process.memory_info().rss + own)
            time.sleep(0.05)
        if process.returncode:
            log.seek(0)
            raise RuntimeError(f"notescore {arguments[0]} failed:\n{log.read().decode()}")
    return Cost(time.perf_counter() - started, peak / 2**20)
