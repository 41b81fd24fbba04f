"""A sitting leaves a few marks on each note, on the hardest pairs. The live grader fills in the rest for training."""

from dataclasses import replace

import polars as pl

from notescore_core.exam.exam import LABELS, PAIR, SPANS
from notescore_core.exam.identity import canonical_id
from notescore_core.lineage.plan import Plan

SURE = 0.8  # a draft that is less sure stays unknown


def with_drafts(plan: Plan, marks: pl.DataFrame) -> pl.DataFrame:
    """The marks, with words for each yes that has none, and the sure drafts of their notes' other items.

    The grader reads only these marks and their notes, so that a fold's drafts owe nothing to its held-out notes.
    """
    cases = [case for case in plan.exam.notes["case_num"].unique() if canonical_id(case) in plan.live_cases]
    notes = plan.exam.notes.filter(pl.col("case_num").is_in(cases)).join(marks, on="note_key", how="semi")
    if notes.is_empty():
        return marks
    from notescore_core.scoring.live.grader import LiveGrader  # slow to import, and most exams never need it

    grader = LiveGrader(replace(plan.exam, notes=notes.sort("note_key"), labels=marks))
    wordless = marks.filter(pl.col("spans").is_null()).join(notes, on="note_key", how="semi").select(PAIR)
    words = [grader.drafts(note)[item].spans or None for note, item in wordless.rows()]
    sure = grader.answers().filter(pl.col("confidence") >= SURE).join(marks, on=PAIR, how="anti")
    located = marks.update(wordless.with_columns(spans=pl.Series(words, dtype=SPANS)), on=PAIR)
    return pl.concat([located, sure.with_columns(source=pl.lit("live")).select(*LABELS)])
