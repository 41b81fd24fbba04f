"""How many planted wrong marks the ranking finds: `python -m benchmarks.wrong_marks DATA`."""

import re
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import polars as pl
import typer
from rapidfuzz import fuzz

from benchmarks.accuracy import TEST_EVERY, split, write_exam
from benchmarks.command import notescore
from notescore_core.exam.exam import PAIR, SPANS, Exam
from notescore_core.exam.reader import read_exam

FLIPS, TOP = 30, 60


def flipped(exam: Exam, seed: int) -> tuple[Exam, pl.DataFrame]:
    """The exam with random marks turned over, and those marks. One that becomes found gets plausible words."""
    chosen = exam.labels.sort(PAIR).sample(FLIPS, seed=seed).join(exam.notes, on="note_key", maintain_order="left")
    wording = {feature.key: feature.wording for feature in exam.features}
    rows = chosen["found", "pn_history", "feature_key"].rows()
    spans = [[] if found else [_most_like(wording[item], text)] for found, text, item in rows]
    flips = chosen.select(*PAIR, ~pl.col("found"), spans=pl.Series(spans, dtype=SPANS))
    return replace(exam, labels=exam.labels.update(flips, on=PAIR)), flips


def _most_like(wording: str, text: str) -> tuple[int, int]:
    """The note's clause that looks most like the item, as a hurried rater would pick it."""
    clauses = re.finditer(r"\w[^.,;:\r\n]*\w", text)
    return max(clauses, key=lambda clause: fuzz.token_set_ratio(wording.lower(), clause[0].lower())).span()


def main(
    data: Annotated[Path, typer.Argument(help="The corpus, as an exam folder. Its test notes are not read.")],
    seed: Annotated[int, typer.Option(help="Chooses the marks that are flipped.")] = 0,
    changes: Annotated[list[str] | None, typer.Option("--set", help="KEY=VALUE in the `small` recipe.")] = None,
    cache: Annotated[Path | None, typer.Option(help="Keep the home here, so that no stage is made twice.")] = None,
) -> None:
    exam, flips = flipped(split(read_exam(data), TEST_EVERY)[0], seed)
    with tempfile.TemporaryDirectory() as scratch:
        folder, table = write_exam(exam, cache or Path(scratch, "exam")), Path(scratch, "errors.csv")
        place = folder, "--home", folder / "notescore"
        notescore("run", *place, "--no-release", "--recipe", "small", *(f"--set={each}" for each in changes or ()))
        notescore("errors", *place, "--out", table)
        ranked = pl.read_csv(table, infer_schema=False)
    named = flips.join(exam.notes, on="note_key").join(exam.rubric, on="feature_key")
    found = named.join(ranked.head(TOP), on=["pn_num", "feature_num"], how="semi")
    print(f"{found.height} of {FLIPS} flipped marks are among the top {TOP}, of {exam.labels.height:,} marks.")
    for name, now in ("Found to absent", False), ("Absent to found", True):
        print(f"{name}: {found.filter(found=now).height} of {flips.filter(found=now).height}")


if __name__ == "__main__":
    typer.run(main)
