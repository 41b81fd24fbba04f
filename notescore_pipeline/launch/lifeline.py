"""Child processes that can't outlive their parent, even one killed with -9 or at the far end of ssh.

The parent holds their standard input open and never writes to it. The system closes it when the parent dies.
"""

import multiprocessing
import os
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil


@contextmanager
def child(command: list[str], **options: Any) -> Iterator[subprocess.Popen[str]]:
    """On leaving, the process and all that it started are gone."""
    process = subprocess.Popen(
        command, stdin=subprocess.PIPE, start_new_session=True, encoding="utf-8", errors="replace", **options
    )
    assert process.stdin
    try:
        yield process
    finally:
        if process.poll() is None:
            kill_family(process.pid)
        process.stdin.close()
        process.wait()


def kill_family(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for member in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()


def die_with_parent() -> None:
    """For a process that `child` or multiprocessing has started, or one that inherits such a standard input."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        else:
            os.read(0, 1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
