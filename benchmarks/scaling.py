"""`notescore score` on ten times the notes: its time and its peak memory."""

import tempfile
from pathlib import Path

from benchmarks.command import notescore
from benchmarks.results import Result
from benchmarks.workload import add_int8, write_exam, write_model

NOTES = 450


def run(notes: int = NOTES) -> list[Result]:
    with tempfile.TemporaryDirectory() as scratch:
        small, large, model = (Path(scratch, name) for name in ("small", "large", "model"))
        write_exam(small, notes)
        exam = write_exam(large, 10 * notes)
        add_int8(write_model(model, exam), exam)
        few, many = (
            notescore("score", each, "--out", each / "out", "--model", model, "--no-reports") for each in (small, large)
        )
    time, memory = (f"`score --no-reports`, MiniLM-L6, {what}" for what in ("time", "peak memory"))
    return [
        Result(time, f"{notes:,} notes", few.seconds, "s"),
        Result(time, f"{10 * notes:,} notes", many.seconds, "s", f"{many.seconds / few.seconds:.1f}x"),
        Result(memory, f"{notes:,} notes", few.mebibytes, "MiB"),
        Result(memory, f"{10 * notes:,} notes", many.mebibytes, "MiB", f"{many.mebibytes / few.mebibytes:.2f}x"),
    ]
