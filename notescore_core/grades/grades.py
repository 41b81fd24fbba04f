"""Grades are the model's answers, except where faculty have marked an item."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import polars as pl

from notescore_core.exam.exam import PAIR
from notescore_core.exam.points import SUM, with_points
from notescore_core.grades.scored import CHUNK, CHUNK_ROWS, Scored
from notescore_core.scoring.items import to_items, to_totals, with_reason

NOTE = ["pn_num", "case_num"]
ITEM_COLUMNS = [
    *NOTE,
    *("feature_num", "found", "confidence", "points", "evidence", "location", "needs_review", "decided_by", "reason"),
]
TOTAL_COLUMNS = [*NOTE, "points", "max_points", "pending"]


@dataclass(frozen=True)
class Grades:
    items: pl.DataFrame  # ITEM_COLUMNS, the pair's keys, its spans, the item's worth and whether it fails the student
    totals: pl.DataFrame  # TOTAL_COLUMNS, note_key, and the keys of the critical items that were `failed`
    subscores: pl.DataFrame  # note_key, case_num, section, points

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        tables = zip(*((part.items, part.totals, part.subscores) for part in parts), strict=True)
        return cls(*map(pl.concat, tables))


def overridden(answers: pl.DataFrame, *marks: pl.DataFrame) -> pl.DataFrame:
    """The answers under the marks, later tables winning. `decided_by` is `model`, `live` or the source of the mark."""
    latest = pl.concat(table.select(*PAIR, "found", "spans", "source") for table in marks).unique(PAIR, keep="last")
    by_model, marked = pl.col("source").is_null(), pl.col("found_marked")
    both = with_reason(answers).join(latest, on=PAIR, how="left", suffix="_marked", maintain_order="left")
    # A mark that says found, but not where, keeps whatever words the model had.
    return both.select(
        *PAIR,
        found=marked.fill_null(pl.col("found")),
        spans=pl.coalesce("spans_marked", "spans"),
        confidence=pl.when(by_model).then("confidence").otherwise(1.0),
        needs_review=pl.col("needs_review") & by_model,
        decided_by=pl.coalesce("source", "decided_by" if "decided_by" in answers.columns else pl.lit("model")),
        reason=pl.when(by_model).then("reason"),
    )


def grade(scored: Scored, decisions: pl.DataFrame) -> Iterator[Grades]:
    """The grades of a few thousand notes at a time."""
    rubric = scored.exam.rubric
    sections = rubric.select("feature_key", "section").drop_nulls()
    for notes in scored.exam.notes.iter_slices(CHUNK):
        answers = scored.answers.join(notes, on="note_key", how="semi", maintain_order="left")
        settled = with_points(overridden(answers, scored.exam.labels, decisions), rubric)
        items = to_items(settled, notes, rubric).with_columns(settled[[*PAIR, "spans", "decided_by", "worth", "fails"]])
        others = items.group_by("note_key", *NOTE).agg(
            pending=pl.col("needs_review").sum(), failed=pl.col("feature_key").filter("fails")
        )
        in_sections = items.select(*PAIR, "case_num", "points").join(sections, on="feature_key", maintain_order="left")
        yield Grades(
            items,
            to_totals(items, rubric).join(others, on=NOTE, maintain_order="left"),
            in_sections.group_by("note_key", "case_num", "section", maintain_order=True).agg(SUM),
        )


def count_pending(scored: Scored, decisions: pl.DataFrame) -> int:
    parts = (overridden(part, scored.exam.labels, decisions) for part in scored.answers.iter_slices(CHUNK_ROWS))
    return sum(int(part["needs_review"].sum()) for part in parts)
