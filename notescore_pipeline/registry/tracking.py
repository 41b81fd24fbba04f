"""Records runs in MLflow. Parameters, tags and metrics hold ids and counts, never a note's text."""

import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from mlflow import MlflowException
from mlflow.entities import Metric, Param, RunTag

from notescore_core.exam.home import Home
from notescore_pipeline.registry.mlflow_store import MlflowStore, open_store, store_lock

UI = f"http://127.0.0.1:{os.environ.get('NOTESCORE_MLFLOW_PORT', 5000)}"
FLUSH_SECONDS = 5
DELETED_RUN = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")  # what MLflow says to a change of one


class Run:
    def __init__(self, store: MlflowStore, run_id: str) -> None:
        self.id = run_id
        self.url = f"{UI}/#/experiments/{store.experiment_id}/runs/{run_id}"
        self._client = store.client
        self._metrics: list[Metric] = []
        self._flushed = time.monotonic()

    def log(self, metrics: Mapping[str, Any], step: int = 0) -> None:
        """Cheap enough for every training step. Nested names are joined by dots; only numbers are kept."""
        now = int(time.time() * 1000)
        self._metrics += [
            Metric(name, float(value), now, step) for name, value in _flatten(metrics) if hasattr(value, "__float__")
        ]
        if time.monotonic() - self._flushed > FLUSH_SECONDS:
            self.flush()

    def tag(self, tags: Mapping[str, Any]) -> None:
        self._client.log_batch(self.id, tags=[RunTag(name, str(value)) for name, value in _flatten(tags)])

    def attach(self, path: Path) -> None:
        self._client.log_artifact(self.id, str(path))

    def flush(self) -> None:
        metrics, self._metrics, self._flushed = self._metrics, [], time.monotonic()
        self._client.log_batch(self.id, metrics=metrics)


class Tracker:
    def __init__(self, home: Home) -> None:
        self.store = open_store(home.root / "mlflow")
        self.uri = self.store.uri
        self.client = self.store.client
        self._running = self.store.folder / "running"

    @contextmanager
    def run(
        self, name: str, params: Mapping[str, Any] | None = None, tags: Mapping[str, Any] | None = None
    ) -> Iterator[Run]:
        with store_lock(self._running):
            self._close_killed_runs()
            run = Run(self.store, self.client.create_run(self.store.experiment_id, run_name=name).info.run_id)
            alive = FileLock(self._running / f"{run.id}.run", thread_local=False)
            alive.acquire()
        status = "KILLED"
        try:
            self.client.log_batch(run.id, params=[Param(key, str(value)) for key, value in _flatten(params or {})])
            run.tag(tags or {})
            yield run
            status = "FINISHED"
        except Exception:
            status = "FAILED"
            raise
        finally:
            with store_lock(self._running):
                self._close(run, status, alive)

    def _close_killed_runs(self) -> None:
        """A run holds its lock for as long as its process lives."""
        for file in self._running.glob("*.run"):
            with suppress(Timeout):
                alive = FileLock(file)
                alive.acquire(blocking=False)
                self._close(Run(self.store, file.stem), "KILLED", alive)

    def _close(self, run: Run, status: str, alive: FileLock) -> None:
        """Where the store can't be written, the lock's file stays, so that the next run closes this one."""
        try:
            run.flush()
            self.client.set_terminated(run.id, status)
        except MlflowException as error:
            if error.error_code not in DELETED_RUN:
                raise
        finally:
            alive.release()
        Path(alive.lock_file).unlink(missing_ok=True)


def _flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        name = prefix + re.sub(r"[^\w\-. /]", "_", str(key))  # MLflow refuses other characters
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{name}.")
        else:
            yield name, value
