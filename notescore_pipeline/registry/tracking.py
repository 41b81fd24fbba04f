"""Records runs in MLflow. Parameters, tags and metrics hold ids and counts, never a note's text."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mlflow import MlflowException
from mlflow.entities import Metric, Param, RunTag

from notescore_core.exam.home import Home
from notescore_pipeline.launch.signs_of_life import alive, close_if_killed
from notescore_pipeline.registry.cross_links import mlflow_run_link
from notescore_pipeline.registry.mlflow_store import MlflowStore, open_store

FLUSH_SECONDS = 5
DELETED_RUN = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")  # what MLflow says to a change of one


class Run:
    def __init__(self, store: MlflowStore, run_id: str) -> None:
        self.id = run_id
        self.url = mlflow_run_link(store.experiment_id, run_id)
        self.status = "KILLED"  # until it is known to have ended otherwise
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

    def close(self) -> None:
        try:
            self.flush()
            self._client.set_terminated(self.id, self.status)
        except MlflowException as error:
            if error.error_code not in DELETED_RUN:
                raise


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
        for file in self._running.glob("*.run"):
            close_if_killed(file, Run(self.store, file.stem).close)
        run = Run(self.store, self.client.create_run(self.store.experiment_id, run_name=name).info.run_id)
        with alive(self._running / f"{run.id}.run", run.close):
            try:
                self.client.log_batch(run.id, params=[Param(key, str(value)) for key, value in _flatten(params or {})])
                run.tag(tags or {})
                yield run
                run.status = "FINISHED"
            except Exception:
                run.status = "FAILED"
                raise

    def link_to_latest(self, tag: str, word: str) -> str | None:
        """Of the finished runs whose `tag` holds the word."""
        wanted = f"tags.{tag} LIKE '%{word}%' AND attributes.status = 'FINISHED'"
        runs = self.client.search_runs([self.store.experiment_id], wanted, max_results=1)
        return Run(self.store, runs[0].info.run_id).url if runs else None


def _flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        name = prefix + re.sub(r"[^\w\-. /]", "_", str(key))  # MLflow refuses other characters
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{name}.")
        else:
            yield name, value
