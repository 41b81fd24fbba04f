"""Grades are the model's answers, except where faculty have marked an item."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from notescore_core.exam.exam import PAIR
from notescore_core.grades.scored import CHUNK, CHUNK_ROWS, Scored
from notescore_core.scoring.items import to_items, to_totals

NOTE = ["pn_num", "case_num"]
ITEM_COLUMNS = [
    *NOTE,
    *("feature_num", "found", "confidence", "points", "evidence", "location", "needs_review", "decided_by"),
]
TOTAL_COLUMNS = [*NOTE, "points", "max_points", "pending"]


@dataclass(frozen=True)
class Grades:
    items: pl.DataFrame  # ITEM_COLUMNS, the pair's keys and its spans
    totals: pl.DataFrame  # TOTAL_COLUMNS and note_key


def overridden(answers: pl.DataFrame, *marks: pl.DataFrame) -> pl.DataFrame:
    """The answers under the marks, later tables winning. `decided_by` is `model` or the source of the mark."""
    latest = pl.concat(table.select(*PAIR, "found", "spans", "source") for table in marks).unique(PAIR, keep="last")
    by_model, marked = pl.col("source").is_null(), pl.col("found_marked")
    # A mark that says found, but not where, keeps whatever words the model had.
    return answers.join(latest, on=PAIR, how="left", suffix="_marked", maintain_order="left").select(
        *PAIR,
        found=marked.fill_null(pl.col("found")),
        spans=pl.coalesce("spans_marked", "spans"),
        confidence=pl.when(by_model).then("confidence").otherwise(1.0),
        needs_review=pl.col("needs_review") & by_model,
        decided_by=pl.col("source").fill_null("model"),
    )


def grade(scored: Scored, decisions: pl.DataFrame) -> Iterator[Grades]:
    """The grades of a few thousand notes at a time."""
    rubric = scored.exam.rubric
    for notes in scored.exam.notes.iter_slices(CHUNK):
        answers = scored.answers.join(notes, on="note_key", how="semi", maintain_order="left")
        settled = overridden(answers, scored.exam.labels, decisions)
        items = to_items(settled, notes, rubric).with_columns(settled.select(*PAIR, "spans", "decided_by"))
        pending = items.group_by("note_key", *NOTE).agg(pending=pl.col("needs_review").sum())
        totals = to_totals(items, rubric).join(pending, on=NOTE, maintain_order="left")
        yield Grades(items.select(*ITEM_COLUMNS, *PAIR, "spans"), totals.select(*TOTAL_COLUMNS, "note_key"))


def all_grades(scored: Scored, decisions: pl.DataFrame) -> Grades:
    parts = list(grade(scored, decisions))
    return Grades(pl.concat(part.items for part in parts), pl.concat(part.totals for part in parts))


def count_pending(scored: Scored, decisions: pl.DataFrame) -> int:
    parts = (overridden(part, scored.exam.labels, decisions) for part in scored.answers.iter_slices(CHUNK_ROWS))
    return sum(int(part["needs_review"].sum()) for part in parts)
