"""Predictions in the user's terms: a row for each note and rubric item, and each note's total."""

import polars as pl

from notescore_core.exam.points import TOTAL, most_points, with_points

BETWEEN_PIECES = " ... "


def with_reason(answers: pl.DataFrame) -> pl.DataFrame:
    """The answers with a `reason` for each review, which is null if they give none."""
    return answers if "reason" in answers.columns else answers.with_columns(reason=pl.lit(None, pl.String))


def to_items(predictions: pl.DataFrame, notes: pl.DataFrame, rubric: pl.DataFrame) -> pl.DataFrame:
    """A row for each of `predictions`, in their order. `points` are those earned."""
    texts = notes.select("note_key", "pn_num", "case_num", "pn_history").unique("note_key")
    pairs = (
        with_points(with_reason(predictions), rubric)
        .select("note_key", "feature_key", "found", "spans", "confidence", "points", "needs_review", "reason")
        .join(texts, on="note_key", how="left", maintain_order="left")
        .join(rubric.select("feature_key", "feature_num"), on="feature_key", how="left", maintain_order="left")
        .with_row_index("pair")
    )
    start, end = pl.col("spans").arr.get(0), pl.col("spans").arr.get(1)
    quoted = (
        pairs.select("pair", "spans", "pn_history")
        .explode("spans")
        .drop_nulls("spans")
        .select(
            "pair", evidence=pl.col("pn_history").str.slice(start, end - start), location=pl.format("{} {}", start, end)
        )
        .group_by("pair")
        .agg(pl.col("evidence").str.join(BETWEEN_PIECES), pl.col("location").str.join(";"))
    )
    return pairs.join(quoted, on="pair", how="left", maintain_order="left").select(
        *("pn_num", "case_num", "feature_num", "found", "confidence", "points"),
        pl.col("evidence", "location").fill_null(""),
        *("needs_review", "reason"),
    )


def to_totals(items: pl.DataFrame, rubric: pl.DataFrame) -> pl.DataFrame:
    """A row for each note: `pn_num, case_num, points, max_points`."""
    totals = items.group_by("pn_num", "case_num", maintain_order=True).agg(TOTAL)
    return totals.join(most_points(rubric), on="case_num", how="left", maintain_order="left")
