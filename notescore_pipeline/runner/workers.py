"""Spreads the runs of one level of the lineage, a fold each, over this machine's GPUs or cores."""

import multiprocessing
import os
import signal
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

import dagster as dg

from notescore_core.errors import NotescoreError
from notescore_core.training.failures import explaining_full_disk
from notescore_pipeline.defs.liveness import close_killed_runs
from notescore_pipeline.defs.resources import Lineage, open_instance
from notescore_pipeline.launch.lifeline import die_with_parent
from notescore_pipeline.launch.start_up import collect_less, share_cores
from notescore_pipeline.runner.run_requests import Request, materialize


def materialize_all(instance: dg.DagsterInstance, lineage: Lineage, requests: list[Request], most: int) -> None:
    """The first failure stops the other runs, which go on from their checkpoints next time."""
    workers = min(most, len(requests))
    if workers == 1:
        for request in requests:
            materialize(instance, lineage, request)
        return
    # A new process for each run: only by ending does one let go of a GPU entirely.
    spawn, waiting = multiprocessing.get_context("spawn"), list(requests)
    running: dict[Connection, tuple[BaseProcess, Request]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < workers:
                request, (outcome, theirs) = waiting.pop(0), spawn.Pipe(duplex=False)
                with theirs:
                    worker = spawn.Process(target=_work, args=(lineage.model_dump(), request, workers, theirs))
                    worker.start()
                running[outcome] = worker, request
            ready = wait(running)
            for outcome in [outcome for outcome in running if outcome in ready]:
                _collect(outcome, *running.pop(outcome))
    except BaseException:
        for other, _ in running.values():
            other.kill()
            other.join()
        close_killed_runs(instance, lineage.open_home(), driving=True)
        raise


def _collect(outcome: Connection, worker: BaseProcess, request: Request) -> None:
    try:
        error = outcome.recv()
    except EOFError:
        worker.join()
        error = NotescoreError(
            f"The worker for {request} ended with status {worker.exitcode}. Run again to go on from its checkpoint; "
            "if main memory ran out, lower device.workers."
        )
    worker.join()
    if error:
        raise error


def _work(settings: dict[str, object], request: Request, workers: int, outcome: Connection) -> None:
    die_with_parent()
    collect_less()
    share_cores(workers)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    os.environ["TTY_COMPATIBLE"] = "0"  # several progress bars can't share a terminal; lines can
    lineage = Lineage.model_validate(settings)
    try:
        home = lineage.open_home()
        with explaining_full_disk(home.root), open_instance(home) as instance:
            materialize(instance, lineage, request)
        outcome.send(None)
    except (NotescoreError, OSError) as error:
        outcome.send(error)
