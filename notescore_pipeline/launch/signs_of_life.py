"""Tells killed runs from live ones, for Dagster and MLflow alike.

A run holds a lock on a file, and deletes the file when it ends. A file that nobody holds means that it was killed.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout


@contextmanager
def alive(file: Path, close: Callable[[], object] = lambda: None) -> Iterator[None]:
    """If `close` fails, the file stays, so that the run is closed later as a killed one."""
    held = FileLock(file, thread_local=False)
    with _looking(file):
        held.acquire()
    try:
        yield
    finally:
        with _looking(file):
            held.release()
            close()
            file.unlink(missing_ok=True)


def close_if_killed(file: Path, close: Callable[[], object]) -> None:
    with _looking(file):
        if file.exists() and not is_held(FileLock(file)):
            close()
            file.unlink(missing_ok=True)


def is_held(lock: FileLock) -> bool:
    try:
        with lock.acquire(blocking=False):
            return False
    except Timeout:
        return True


def _looking(file: Path) -> FileLock:
    """Without it, a run that is just starting or ending would look killed."""
    return FileLock(file.with_name("liveness.lock"))
