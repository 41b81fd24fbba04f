"""How much training stands behind each feature."""

import polars as pl

MIN_EXAMPLES = 5  # below this, every decision on a feature goes to review


def example_counts(labels: pl.DataFrame) -> dict[str, int]:
    """By feature key, the labels that show where the feature is. A feature without any is left out."""
    located = labels.filter(pl.col("spans").list.len() > 0)
    return dict(located.group_by("feature_key").len().sort("feature_key").iter_rows())
