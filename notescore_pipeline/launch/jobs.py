"""Runs a training job from a Dagster step: in this process, or under ZeRO through Pipes and torchrun."""

import json
import os
import pickle
import queue
import subprocess
import sys
import threading
import warnings
from collections import deque
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from dagster import (
    AssetExecutionContext,
    PipesEnvContextInjector,
    PipesFileMessageReader,
    PipesSession,
    open_pipes_session,
)

from notescore_core.config.gpus import claimed_environment
from notescore_core.errors import InputError, NotescoreError, TrainingError
from notescore_core.training.failures import explaining_full_disk
from notescore_core.training.job import Job, Report, Step
from notescore_pipeline.launch.cluster import Cluster, cluster_for, node_command
from notescore_pipeline.launch.lifeline import child
from notescore_pipeline.launch.rank import ANNOUNCEMENT


def launch(job: Job, report: Report, context: AssetExecutionContext) -> None:
    """Returns when `job.out` is whole. `report` is called in this thread, once for each step.

    After a Pipes session, Dagster wants the asset to return a `MaterializeResult`.
    """
    if job.zero.stage == 0:
        from notescore_core.training.loop import train

        train(job, report)
    elif not job.out.exists():
        if sys.platform != "linux":
            raise InputError("DeepSpeed runs on Linux only. Set zero.stage=0 to train in one process.")
        with explaining_full_disk(job.scratch):
            _launch_zero(job, report, context)


def _launch_zero(job: Job, report: Report, context: AssetExecutionContext) -> None:
    job.scratch.mkdir(parents=True, exist_ok=True)
    job_file = job.scratch / "job.pickle"
    cluster, hosts = cluster_for(job.zero, job_file)
    job_file.write_bytes(pickle.dumps(job))
    warnings.filterwarnings("ignore", ".*PipesMessageReader.expected_writer_count")  # Dagster warns of its own call
    messages = PipesFileMessageReader(str(job.scratch.resolve() / "messages"))
    with open_pipes_session(context, PipesEnvContextInjector(), messages) as session, ExitStack() as running:
        launchers = Launchers(cluster, hosts, session, context, running)
        reported = 0
        while launchers.attend():
            for message in session.get_custom_messages()[reported:]:
                report(Step(**message))
                reported += 1
    for message in session.get_custom_messages()[reported:]:
        report(Step(**message))
    if not job.out.exists():
        raise launchers.failure(job)


class Launchers:
    """The launchers that this step has started, and what they print."""

    def __init__(
        self,
        cluster: Cluster,
        hosts: list[str],
        session: PipesSession,
        context: AssetExecutionContext,
        running: ExitStack,
    ) -> None:
        self._cluster, self._hosts, self._context, self._running = cluster, hosts, context, running
        self._output: queue.Queue[str | int] = queue.Queue()  # lines, and then each launcher's exit status
        self._last_lines: deque[str] = deque(maxlen=15)
        self._announced: dict[str, Any] = {}
        self._processes: list[subprocess.Popen[str]] = []
        self._ended = 0
        context.log.info(f"Starting {cluster.nodes} x {cluster.processes} ranks, which meet at {cluster.address}.")
        self._start(0, {**os.environ, **claimed_environment(), **session.get_bootstrap_env_vars()})

    def attend(self) -> bool:
        """Handles the next event, or waits a moment. False once all launchers have ended, or one has failed."""
        try:
            event = self._output.get(timeout=0.2)
        except queue.Empty:  # the ranks of a killed launcher keep its output open
            return not any(process.poll() for process in self._processes)
        if isinstance(event, int):
            self._ended += 1
            return event == 0 and self._ended < len(self._processes)
        if event.startswith(ANNOUNCEMENT):
            kind, content = json.loads(event.removeprefix(ANNOUNCEMENT))
            self._announced.setdefault(kind, content)
            if kind == "port":  # only now can the others be told where to meet
                self._cluster = replace(self._cluster, port=content)
                for node in range(1, len(self._hosts)):
                    self._start(node, dict(os.environ))
            return kind == "port"
        self._last_lines.append(event)
        self._context.log.debug(event)
        return True

    def failure(self, job: Job) -> NotescoreError:
        if "bad input" in self._announced:
            return InputError(self._announced["bad input"])
        if "failed" in self._announced:
            return TrainingError(self._announced["failed"])
        cause = self._announced.get("died", "a launcher ended early")
        return TrainingError(
            f"Training ({job.phase.name}) stopped: {cause}. Status -9 often means that main memory ran out. "
            "Run again to go on from the last checkpoint. The last output was:\n" + "\n".join(self._last_lines)
        )

    def _start(self, node: int, environment: dict[str, str]) -> None:
        command = node_command(self._cluster, node, self._hosts[node])
        launcher = child(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        self._processes.append(self._running.enter_context(launcher))
        threading.Thread(target=self._relay, args=[self._processes[-1]], daemon=True).start()

    def _relay(self, process: subprocess.Popen[str]) -> None:
        assert process.stdout
        with process.stdout as lines:
            for line in filter(None, map(str.rstrip, lines)):
                self._output.put(line)
        self._output.put(process.wait())
