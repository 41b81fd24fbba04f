"""`notescore score` on one note in a fresh process, with the champion's look-up and the MLflow run."""

import tempfile
from pathlib import Path
from statistics import median

import polars as pl

from benchmarks.command import notescore
from benchmarks.results import Result
from benchmarks.workload import add_int8, write_exam, write_model
from notescore_core.exam.home import Home
from notescore_pipeline.registry.versions import RECORDS, Registry

ROUNDS = 3


def run() -> list[Result]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folder, release, note = (Path(scratch, name) for name in ("exam", "release", "note.csv"))
        exam = write_exam(folder, 20)
        add_int8(write_model(release / "model", exam), exam)
        for record in RECORDS:  # scoring reads only which notes the model trained on, and this one trained on none
            pl.DataFrame(schema={"note_key": pl.String, "kind": pl.String}).write_parquet(release / record)
        registry = Registry(Home.open(folder))
        registry.crown([registry.register(release, "benchmark", None)])
        exam.notes.head(1).drop("note_key").write_csv(note)
        costs = [notescore("score", folder, note, "--out", Path(scratch, f"out{turn}")) for turn in range(ROUNDS)]
    seconds = median(cost.seconds for cost in costs)
    return [Result("`score` on one note from a cold start, with reports", "MiniLM-L6", seconds, "s")]
