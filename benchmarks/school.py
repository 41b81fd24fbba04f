"""A school's exam: 2,500 notes scored with rubric rules and all reports, and the review page at that size."""

import http.client
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import polars as pl

from benchmarks.results import Result
from benchmarks.workload import CASES, add_int8, write_exam, write_model
from notescore_core.review.refresher import PAUSE

NOTES = 2500
DECISIONS = 200
NOTESCORE = [sys.executable, "-c", "from notescore_pipeline.cli import main; main()"]


def run(notes: int = NOTES) -> list[Result]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, out = Path(scratch, "exam"), Path(scratch, "grades")
        exam = write_exam(folder, notes)
        model = write_model(Path(scratch, "model"), exam)
        add_int8(model, exam)
        table = pl.read_csv(folder / "patient_notes.csv").with_columns(student=pl.col("pn_num") // CASES)
        table.write_csv(folder / "patient_notes.csv")
        _add_rules(folder)
        started = time.perf_counter()
        subprocess.run([*NOTESCORE, "score", str(folder), "--out", str(out), "--model", str(model)], check=True)
        scoring = time.perf_counter() - started
        waits, refresh = _review(folder, out)
    page = f"Review page at {notes:,} notes: save a decision and return the note"
    return [
        Result(f"`score`, {notes:,} notes with rules and all reports", "MiniLM-L6, int8", scoring, "s"),
        Result(page, "median", float(np.median(waits)), "ms"),
        Result(page, "slowest", max(waits), "ms", f"of {len(waits)}, some while files were rewritten"),
        Result(f"Grade files of {notes:,} notes up to date after a decision", "notescore", refresh, "s"),
    ]


def _add_rules(folder: Path) -> None:
    """Each case gets a critical item, a penalty, an "any 2 of 3" and two sections."""
    place = pl.int_range(pl.len()).over("case_num")
    grouped = place.is_between(2, 4)
    pl.read_csv(folder / "features.csv", infer_schema=False).with_columns(
        points=pl.when(place == 1).then(-2).otherwise(1),
        critical=pl.when(place == 0).then(pl.lit("yes")),
        group=pl.when(grouped).then(pl.lit("any 2 of 3")),
        group_max=pl.when(grouped).then(2),
        section=pl.when(place < 5).then(pl.lit("History")).otherwise(pl.lit("Plan")),
    ).write_csv(folder / "features.csv")
    (folder / "exam.toml").write_text("[grades]\npass_percent = 60\n", encoding="utf-8")


def _review(folder: Path, out: Path) -> tuple[list[float], float]:
    """Milliseconds for each decision, and seconds until the files have the last one."""
    command = [*NOTESCORE, "review", str(folder), str(out), "--no-browser", "--who", "benchmark"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = urlsplit(next(line for line in server.stderr or () if line.startswith("http://")).strip())
            connection = http.client.HTTPConnection(address.netloc)

            def call(path: str, body: object = None) -> Any:
                headers = {"X-Token": address.fragment, "Content-Type": "application/json"}
                method, content = ("POST", json.dumps(body)) if body else ("GET", None)
                connection.request(method, f"/api/{path}", content, headers)
                answer = connection.getresponse()
                assert answer.status == 200, answer.read()
                return json.load(answer)

            waits, view = [], call("waiting")
            for number in range(DECISIONS):
                if number == DECISIONS // 2:
                    time.sleep(2 * PAUSE)  # the rest compete with a rewrite of the files
                item = view["items"][0]
                mark = {"feature_key": item["key"], "seen": item["seen"], "found": True, "spans": [[0, 5]]}
                started = time.perf_counter()
                answer = call("decide", {"note": view["key"], "marks": [mark]})
                waits.append(1000 * (time.perf_counter() - started))
                view = call(f"waiting?after={answer['view']['key']}")
            while (state := call("progress")["exports"]) == "updating":
                time.sleep(0.2)
            assert state == "current", state
            return waits, time.perf_counter() - started
        finally:
            server.kill()
