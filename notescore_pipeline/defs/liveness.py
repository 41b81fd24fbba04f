"""Tells killed Dagster runs from live ones. Left as started, a killed run would block the queue for ever."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
from filelock import Timeout

from notescore_core.exam.home import Home
from notescore_core.lineage.store import lock

DRIVEN = {"notescore/driven": "true"}  # on the runs that `notescore run` starts while it holds the home's run lock
UNFINISHED = [
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]


@contextmanager
def alive(home: Home, run_id: str) -> Iterator[None]:
    """Holds a lock for a run. Its file outlives the process only if that is killed."""
    with lock(home.root, run_id) as held:
        try:
            yield
        finally:
            held.release()
            Path(held.lock_file).unlink(missing_ok=True)


def is_held(home: Home, name: str) -> bool:
    try:
        with lock(home.root, name).acquire(blocking=False):
            return False
    except Timeout:
        return True


def close_killed_runs(instance: dg.DagsterInstance, home: Home, *, driving: bool = False) -> None:
    """`driving` says that the caller has just taken the run lock, so that no earlier driver lives."""
    for run in instance.get_runs(dg.RunsFilter(statuses=UNFINISHED)):
        file = Path(lock(home.root, run.run_id).lock_file)
        if file.exists():
            killed = not is_held(home, run.run_id)
        else:  # one launched again from the UI inherits the tag
            driven = DRIVEN.items() <= run.tags.items() and not run.parent_run_id
            killed = driven and (driving or not is_held(home, "run"))
        if killed and (current := instance.get_run_by_id(run.run_id)) and not current.is_finished:
            instance.report_run_failed(current, "The process that ran it was killed.")
            file.unlink(missing_ok=True)
