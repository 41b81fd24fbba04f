"""The rubric's rules: what found items earn, and a note's total. Every output takes its points from here."""

import polars as pl

from notescore_core.exam.exam import with_rules

DIGITS = 9  # so that 0.1 + 0.2 is 0.3
SUM = pl.col("points").sum().round(DIGITS)
TOTAL = SUM.clip(lower_bound=0)  # of one note's items: penalties take no more than the note earned
FAILS = pl.col("critical") & (pl.col("found") == (pl.col("worth") < 0))


def with_points(pairs: pl.DataFrame, rubric: pl.DataFrame) -> pl.DataFrame:
    """`note_key, feature_key, found` with `points` earned, the item's `worth`, and whether it `fails` the student.

    A group's cap goes to the items that are worth most, and among equals to the first in the rubric.
    """
    rules = with_rules(rubric).select(
        *("feature_key", "group", "group_max", "critical"),
        worth=pl.col("points").cast(pl.Float64),
        turn=pl.col("points").rank("ordinal", descending=True),
    )
    ruled = pairs.select("note_key", "feature_key", "found").join(
        rules, on="feature_key", how="left", maintain_order="left"
    )
    points = ruled.select(pl.when("found").then("worth").otherwise(0.0)).to_series()
    taken = (pl.col("worth").cum_sum() - pl.col("worth")).over("note_key", "group")
    capped = (
        ruled.with_row_index()
        .filter(pl.col("found") & pl.col("group").is_not_null())
        .sort("turn")
        .select("index", points=(pl.col("group_max") - taken).clip(0, pl.col("worth")).round(DIGITS))
    )
    return pairs.with_columns(
        points=points.scatter(capped["index"], capped["points"]),
        worth=ruled["worth"],
        fails=ruled.select(FAILS.fill_null(False)).to_series(),
    )


def most_points(rubric: pl.DataFrame, *by: str) -> pl.DataFrame:
    """`case_num`, the columns of `by`, and `max_points`. A penalty adds nothing, and a group at most its cap."""
    rubric = with_rules(rubric)
    everything = with_points(rubric.select("feature_key", note_key="case_num", found=pl.col("points") > 0), rubric)
    best = rubric.with_columns(everything["points"])
    return best.group_by("case_num", *by, maintain_order=True).agg(max_points=SUM)


def note_totals(pairs: pl.DataFrame, rubric: pl.DataFrame) -> pl.DataFrame:
    """From `note_key, feature_key, found`, a row for each note: `note_key, case_num, points, fails, max_points`."""
    cases = rubric.select("feature_key", "case_num")
    items = with_points(pairs.select("note_key", "feature_key", "found"), rubric)
    return (
        items.join(cases, on="feature_key", maintain_order="left")
        .group_by("note_key", "case_num", maintain_order=True)
        .agg(TOTAL, pl.col("fails").any())
        .join(most_points(rubric), on="case_num", maintain_order="left")
    )
