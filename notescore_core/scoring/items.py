"""Predictions in the user's terms: a row for each note and rubric item, and each note's total."""

import polars as pl

BETWEEN_PIECES = " ... "


def to_items(predictions: pl.DataFrame, notes: pl.DataFrame, rubric: pl.DataFrame) -> pl.DataFrame:
    """A row for each of `predictions`, in their order. `points` are those earned."""
    texts = notes.select("note_key", "pn_num", "case_num", "pn_history").unique("note_key")
    pairs = (
        predictions.select("note_key", "feature_key", "found", "spans", "confidence", "needs_review")
        .join(texts, on="note_key", how="left", maintain_order="left")
        .join(
            rubric.select("feature_key", "feature_num", "points"), on="feature_key", how="left", maintain_order="left"
        )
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
        *("pn_num", "case_num", "feature_num", "found", "confidence"),
        pl.when("found").then("points").otherwise(0.0),
        pl.col("evidence", "location").fill_null(""),
        "needs_review",
    )


def to_totals(items: pl.DataFrame, rubric: pl.DataFrame) -> pl.DataFrame:
    """A row for each note. An item that takes points away adds nothing to `max_points`."""
    most = rubric.group_by("case_num").agg(max_points=pl.col("points").clip(lower_bound=0).sum())
    totals = items.group_by("pn_num", "case_num", maintain_order=True).agg(pl.col("points").sum())
    totals = totals.join(most, on="case_num", how="left", maintain_order="left")
    return totals.with_columns(pl.col("points", "max_points").round(9))  # so that 0.1 + 0.2 is 0.3
