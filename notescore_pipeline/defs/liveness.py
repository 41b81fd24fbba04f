"""Closes killed Dagster runs. Left as started, one would block the queue for ever."""

from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import dagster as dg

from notescore_core.exam.home import Home
from notescore_core.lineage.store import lock
from notescore_pipeline.launch.signs_of_life import close_if_killed, is_held

DRIVEN = {"notescore/driven": "true"}  # on the runs that `notescore run` starts while it holds the home's run lock
LONGEST_START = timedelta(minutes=10)
UNFINISHED = [
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]


def sign_of_life(home: Home, run_id: str) -> Path:
    return Path(lock(home.root, run_id).lock_file)


def is_driven(home: Home) -> bool:
    """Whether a `run` is under way."""
    return is_held(lock(home.root, "run"))


def close_killed_runs(instance: dg.DagsterInstance, home: Home, *, driving: bool = False) -> None:
    """`driving` says that the caller has just taken the run lock, so that no earlier driver lives."""

    def close(run_id: str) -> None:
        if (run := instance.get_run_by_id(run_id)) and not run.is_finished:
            instance.report_run_failed(run, "The process that ran it was killed.")

    for record in instance.get_run_records(dg.RunsFilter(statuses=UNFINISHED)):
        run, silent = record.dagster_run, datetime.now(UTC) - record.update_timestamp
        # One launched again from the UI inherits the tag.
        driven = DRIVEN.items() <= run.tags.items() and not run.parent_run_id
        stuck = run.status == dg.DagsterRunStatus.STARTING and silent > LONGEST_START
        if (file := sign_of_life(home, run.run_id)).exists():
            close_if_killed(file, partial(close, run.run_id))
        elif stuck or (driven and (driving or not is_driven(home))):  # killed before or after its steps
            close(run.run_id)
