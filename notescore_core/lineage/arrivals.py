"""Whether the notes that have come since the champion are like those that a release was measured on."""

from pathlib import Path

import polars as pl

from notescore_core.exam.exam import Exam
from notescore_core.lineage.plan import Plan
from notescore_core.parquet import read_table
from notescore_core.scoring.drift import MEASURED_FILE, drift, measure, measured_in
from notescore_core.scoring.scorer import Scorer

KNOWN_NOTES = "known_notes.parquet"
SAMPLE = 60  # notes of each case in each shard; more would add little to a test against a hundred marked ones


def record_baseline(model: Path, exam: Exam, out_of_fold: pl.DataFrame) -> None:
    """Keeps beside a release's weights what it was measured on, and which notes the exam had."""
    measure(exam, out_of_fold).write_parquet(model / MEASURED_FILE)
    exam.notes.select("note_key").write_parquet(model / KNOWN_NOTES)


def drift_of_arrivals(plan: Plan, model: Path, champion: Path | None) -> list[str]:
    """The champion's own notes are left out: any drift in them has been accepted.

    Each shard is a cohort, so that a large delivery can't hide a bad one. So are all together, for small ones add up.
    """
    arrived = plan.unlabelled.select("note_key")
    if champion and (champion / KNOWN_NOTES).exists():
        arrived = arrived.join(read_table(champion / KNOWN_NOTES), on="note_key", how="anti")
    shards = (notes.join(arrived, on="note_key", how="semi", maintain_order="left") for notes in plan.shards.values())
    samples = [notes.filter(pl.int_range(pl.len()).over("case_num") < SAMPLE) for notes in shards if notes.height]
    if not samples or (measured := measured_in(model)) is None:
        return []
    answers = Scorer.load(model).predict(pl.concat(samples))
    cohorts = [answers.join(notes, on="note_key", how="semi") for notes in samples]
    return drift(measured, cohorts + [answers] * (len(cohorts) > 1), plan.exam.rubric)
