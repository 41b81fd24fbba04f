"""Runs Dagster's and MLflow's own servers on a home, on loopback, for as long as both live."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import psutil

from notescore_core.errors import InputError, NotescoreError
from notescore_core.exam.home import Home
from notescore_pipeline.console import console
from notescore_pipeline.defs.liveness import close_killed_runs
from notescore_pipeline.defs.partitions import register_partitions
from notescore_pipeline.defs.resources import dagster_home, fresh_plan, open_instance
from notescore_pipeline.registry.tracking import Tracker

HOST = "127.0.0.1"


def serve(home: Home, dagster_port: int, mlflow_port: int) -> None:
    if "[" in str(home.root):  # it would start without its settings, and so with telemetry on
        raise InputError(f"Dagster's server can't use {home.root}, for its path has a '['. Rename that folder.")
    ports = {"Dagster": dagster_port, "MLflow": mlflow_port}
    for name, port in ports.items():
        if _answers(port):
            raise InputError(f"Port {port} is in use. Choose another with --{name.lower()}-port.")
    with open_instance(home) as instance:
        close_killed_runs(instance, home)
        register_partitions(instance, fresh_plan(home))
    environment = os.environ | {
        "NOTESCORE_EXAM": str(home.exam_folder),
        "NOTESCORE_HOME": str(home.root),
        "NOTESCORE_DAGSTER_PORT": str(dagster_port),
        "NOTESCORE_MLFLOW_PORT": str(mlflow_port),
        "DAGSTER_HOME": str(dagster_home(home)),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # half a dozen processes for features that we don't use
    }
    commands = {
        "Dagster": ["dagster", "dev", "--module-name", "notescore_pipeline.definitions"],
        "MLflow": ["mlflow", "server", "--backend-store-uri", Tracker(home).uri, "--workers", "1"],
    }
    log_file = home.root / "ui.log"
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a service manager stops us as Ctrl-C does
    with suppress(KeyboardInterrupt), log_file.open("w") as log, ExitStack() as running:
        servers = {}
        for name, command in commands.items():
            line = [sys.executable, "-m", *command, "--host", HOST, "--port", str(ports[name])]
            process = subprocess.Popen(line, env=environment, cwd=dagster_home(home), stdout=log, stderr=log)
            servers[name] = running.enter_context(_stopping(process))
        console.print(f"Starting. The servers log to {log_file}. Ctrl-C stops them.")
        starting = list(servers)
        while not (ended := [name for name, server in servers.items() if server.poll() is not None]):
            for name in [name for name in starting if _answers(ports[name])]:
                console.print(f"{name}: http://{HOST}:{ports[name]}")
                starting.remove(name)
            time.sleep(0.5)
        raise NotescoreError(f"{ended[0]} has stopped. Its last words are in {log_file}.")


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def _stopping(server: subprocess.Popen[bytes]) -> Iterator[subprocess.Popen[bytes]]:
    try:
        yield server
    finally:
        with suppress(psutil.NoSuchProcess):
            family = [psutil.Process(server.pid), *psutil.Process(server.pid).children(recursive=True)]
            server.terminate()
            for straggler in psutil.wait_procs(family, timeout=5)[1]:
                with suppress(psutil.NoSuchProcess):
                    straggler.kill()
