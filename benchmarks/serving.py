"""`mlflow models serve` under 8 concurrent clients for a minute, each answer checked against `notescore score`."""

import json
import os
import socket
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.command import notescore
from benchmarks.results import Result
from notescore_pipeline.launch.lifeline import child

HOST = "127.0.0.1"
CLIENTS, SECONDS, NOTES = 8, 60, 200
START_SECONDS = 300
CONFIDENCE_ROUNDING = 1e-3  # items.csv holds fewer digits


def run() -> list[Result]:
    from benchmarks.workload import add_int8, write_exam, write_model
    from notescore_core.scoring.scorer import Scorer
    from notescore_pipeline.registry.mlflow_model import save_mlflow_model

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        exam = write_exam(folder / "exam", NOTES)
        add_int8(write_model(folder / "scorer", exam), exam)
        save_mlflow_model(Scorer.load(folder / "scorer"), folder / "model")
        notescore("score", folder / "exam", "--model", folder / "model", "--out", folder / "scores", "--no-reports")
        notes, items = exam.notes.select("pn_num", "case_num", "pn_history").to_dicts(), read_items(folder / "scores")
        with served(str(folder / "model"), folder) as port:
            return _measure(port, notes, items, 1, SECONDS / 10) + _measure(port, notes, items, CLIENTS, SECONDS)


def _measure(port: int, notes: list[dict], items: pl.DataFrame, clients: int, seconds: float) -> list[Result]:
    expected, started = items.partition_by("pn_num", as_dict=True), time.perf_counter()

    def client(first: int) -> list[tuple[dict, float, int, Any]]:
        calls, own = [], cycle(notes[first::clients])
        while (sent := time.perf_counter()) < started + seconds:
            status, answer = post(port, {"dataframe_records": [note := next(own)]})
            calls.append((note, time.perf_counter() - sent, status, answer))
        return calls

    with ThreadPoolExecutor(clients) as pool:
        calls = [call for own in pool.map(client, range(clients)) for call in own]
    rate = len(calls) / (time.perf_counter() - started)
    wrong = sum(code != 200 or not same_items(answer, expected[(note["pn_num"],)]) for note, _, code, answer in calls)
    median, slow = np.quantile([1000 * latency for _, latency, _, _ in calls], [0.5, 0.99]).tolist()
    work, system = (
        "Serving over HTTP, MiniLM-L6 int8, one note a request",
        f"{clients} client{'s' * (clients > 1)} for {seconds:g} s",
    )
    checked = f"{wrong} of {len(calls):,} answers failed or differed from `notescore score`"
    return [
        Result(work, f"{system}, throughput", rate, "requests/s", checked),
        Result(work, f"{system}, median latency", median, "ms", f"99th percentile {slow:.0f} ms"),
    ]


@contextmanager
def served(model_uri: str, folder: Path, **variables: str) -> Iterator[int]:
    """MLflow's own server, started in `folder`. Yields its port."""
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        port = probe.getsockname()[1]
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])  # MLflow starts a bare `uvicorn`
    command = [sys.executable, "-m", "mlflow", "models", "serve", "--env-manager", "local", "--model-uri", model_uri]
    command += ["--host", HOST, "--port", str(port)]
    environment, log_file = {**os.environ, "PATH": path, **variables}, folder / "server.log"
    with log_file.open("w") as log, child(command, cwd=folder, env=environment, stdout=log, stderr=log) as server:
        deadline = time.monotonic() + START_SECONDS
        while not _listening(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"The server did not start:\n{log_file.read_text(encoding='utf-8')}")
            time.sleep(0.2)
        yield port


def _listening(port: int) -> bool:
    with suppress(OSError), socket.create_connection((HOST, port)):
        return True
    return False


def post(port: int, body: dict | str, content_type: str = "application/json") -> tuple[int, Any]:
    connection = HTTPConnection(HOST, port)
    try:
        text = body if isinstance(body, str) else json.dumps(body)
        connection.request("POST", "/invocations", text.encode(), {"Content-Type": content_type})
        response = connection.getresponse()
        answer = response.read().decode()
        return response.status, json.loads(answer)["predictions"] if response.status == 200 else answer
    finally:
        connection.close()


def read_items(scores: Path) -> pl.DataFrame:
    text = ("pn_num", "case_num", "feature_num", "evidence", "location")
    items = pl.read_csv(scores / "items.csv", schema_overrides=dict.fromkeys(text, pl.String), glob=False)
    return items.with_columns(pl.col(text).fill_null(""))


def same_items(answer: list[dict], items: pl.DataFrame) -> bool:
    """Evidence is left out: it follows from the location, and items.csv guards it against spreadsheet formulas."""
    exact = ["pn_num", "case_num", "feature_num", "found", "points", "location", "needs_review"]
    given = pl.DataFrame(answer)
    return given.select(exact).rows() == items.select(exact).rows() and bool(
        np.allclose(given["confidence"], items["confidence"], rtol=0, atol=CONFIDENCE_ROUNDING)
    )
