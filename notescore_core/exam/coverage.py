"""How much training stands behind each item."""

import polars as pl

from notescore_core.exam.exam import Exam

MIN_EXAMPLES = 5  # below this, every decision on an item goes to review
FEW_WHOLE_NOTES = 10  # of a case: too few to teach a model without help


def example_counts(labels: pl.DataFrame) -> dict[str, int]:
    """By item key, the marks that say yes, with words or without. An item without any is left out."""
    return dict(labels.filter("found").group_by("feature_key").len().sort("feature_key").iter_rows())


def marked_in_full(rubric: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    """The `note_key` of each note that has a mark on every item."""
    sizes = rubric.select("feature_key", size=pl.col("feature_key").n_unique().over("case_num"))
    marks = labels.join(sizes.unique(), on="feature_key")
    return marks.filter(pl.len().over("note_key") == pl.col("size")).select("note_key").unique()


def piecemeal_cases(exam: Exam, few: int = FEW_WHOLE_NOTES) -> list[str]:
    """Those that were mostly marked a pair at a time, as in a sitting, or without words."""
    whole = marked_in_full(exam.rubric, exam.labels.drop_nulls("spans"))["note_key"].implode()
    marked = exam.notes.join(exam.labels, on="note_key", how="semi")
    counts = marked.group_by("case_num").agg(pl.len(), pl.col("note_key").is_in(whole).sum()).rows()
    return [case for case, notes, full in counts if full <= few < notes - full]
