"""Keeps Dagster and MLflow up on a home, for its owner only, for as long as both live."""

import multiprocessing
import secrets
import signal
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from multiprocessing.process import BaseProcess

from filelock import Timeout

from notescore_core.errors import InputError, NotescoreError
from notescore_core.exam.home import Home
from notescore_core.lineage import tokenizing
from notescore_core.lineage.store import lock
from notescore_pipeline.console import console
from notescore_pipeline.defs.liveness import close_killed_runs
from notescore_pipeline.defs.partitions import register_partitions
from notescore_pipeline.defs.resources import fresh_plan, open_instance
from notescore_pipeline.launch.lifeline import kill_family
from notescore_pipeline.registry.tracking import Tracker
from notescore_pipeline.runner.apps import HOST, run_app
from notescore_pipeline.runner.guard import Access

USUAL_PORTS = {"Dagster": 3000, "MLflow": 5000}


@contextmanager
def only_ui(home: Home) -> Iterator[None]:
    """A second one would find free ports, start a second daemon on the same runs and replace the first one's token."""
    try:
        held = lock(home.root, "ui").acquire(timeout=0)
    except Timeout:
        raise InputError(f"`notescore ui` is already running on {home.root}. Open its links, or stop it.") from None
    with held:
        yield


def serve(home: Home, dagster_port: int | None, mlflow_port: int | None) -> None:
    if "[" in str(home.root):  # its runs would start without their settings, and so with telemetry on
        raise InputError(f"Dagster's server can't use {home.root}, for its path has a '['. Rename that folder.")
    access = Access(secrets.token_urlsafe(24), choose_ports({"Dagster": dagster_port, "MLflow": mlflow_port}))
    plan = fresh_plan(home)
    tokenizing.tokenizer(plan)  # refuses a bad encoder now, and not in the night's refresh
    with open_instance(home) as instance:
        close_killed_runs(instance, home)
        register_partitions(instance, plan)
    pages = {"Dagster": "", "MLflow": f"#/experiments/{Tracker(home).store.experiment_id}/runs"}
    log, token_file = home.root / "ui.log", home.root / "ui.token"
    log.write_bytes(b"")
    token_file.touch(0o600)
    token_file.write_text(access.token, encoding="ascii")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a service manager stops us as Ctrl-C does
    with suppress(KeyboardInterrupt), ExitStack() as running:
        running.callback(token_file.unlink, missing_ok=True)
        spawn = multiprocessing.get_context("spawn")  # its arguments, unlike a command line, are for no one to see
        servers = {name: spawn.Process(target=run_app, args=(name, home, access, log)) for name in pages}
        for server in servers.values():
            server.start()
            running.callback(_stop, server)
        console.print(f"Starting. The servers log to {log}. Ctrl-C stops them.")
        while not (ended := [name for name, server in servers.items() if not server.is_alive()]):
            for name in [name for name in pages if _answers(access.ports[name])]:
                console.print(f"{name}: http://{HOST}:{access.ports[name]}/?token={access.token}{pages.pop(name)}")
            time.sleep(0.5)
        raise NotescoreError(f"{ended[0]} has stopped. Its last words are in {log}.")


def choose_ports(asked: dict[str, int | None]) -> dict[str, int]:
    """Where none is asked for, the first free one from the usual: a Mac's AirPlay has 5000."""
    ports: dict[str, int] = {}
    for name, port in asked.items():
        if port and (_answers(port) or port in ports.values()):
            raise InputError(f"Port {port} is in use. Choose another with --{name.lower()}-port.")
        free = (each for each in count(USUAL_PORTS[name]) if each not in asked.values() and not _answers(each))
        ports[name] = port or next(free)
    return ports


def _stop(server: BaseProcess) -> None:
    if server.pid and server.is_alive():
        kill_family(server.pid)
    server.join()


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
