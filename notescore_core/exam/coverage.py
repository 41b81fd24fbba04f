"""How much training stands behind each item."""

import polars as pl

MIN_EXAMPLES = 5  # below this, every decision on an item goes to review


def example_counts(labels: pl.DataFrame) -> dict[str, int]:
    """By item key, the marks that say yes, with words or without. An item without any is left out."""
    return dict(labels.filter("found").group_by("feature_key").len().sort("feature_key").iter_rows())
