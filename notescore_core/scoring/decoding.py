"""From token probabilities to character spans."""

import polars as pl

from notescore_core.exam.exam import PAIR, SPANS

FLOOR = 0.05

# The tokens at or above a floor, and each pair's top token, so that every pair of a note with any text has a row.
SCORES = pl.Schema(
    {
        "note_key": pl.String,
        "feature_key": pl.String,
        "token": pl.Int32,
        "start": pl.Int32,
        "end": pl.Int32,
        "probability": pl.Float32,
    }
)


def decode(scores: pl.DataFrame, threshold: float, edge: float | None = None) -> pl.DataFrame:
    """A row per pair: its `spans`, its `peak` probability and whether it is `found`.

    A span is a run of tokens that reach `edge`, one of which reaches `threshold`. Without `edge`, all have to.
    """
    token, start, end, probability = map(pl.col, ("token", "start", "end", "probability"))
    visible = end > start  # a blank token carries a run across, but is never evidence itself

    chosen = scores.filter(probability >= (threshold if edge is None else edge)).sort(*PAIR, "token")
    same_pair = pl.all_horizontal(pl.col(key) == pl.col(key).shift() for key in PAIR)
    in_touch = (token == token.shift() + 1) | (start <= end.shift())  # several tokens may share one character
    spans = (
        chosen.with_columns(run=(~(same_pair & in_touch)).fill_null(True).cum_sum())
        .filter(visible)
        .group_by("run", maintain_order=True)
        .agg(pl.col(PAIR).first(), start.min(), end.max(), probability.max())
        .filter(probability >= threshold)
        .select(*PAIR, spans=pl.concat_arr(start, end))
        .group_by(PAIR)
        .agg("spans")
    )
    peaks = scores.group_by(PAIR, maintain_order=True).agg(peak=(probability * visible).max())
    decoded = peaks.join(spans, on=PAIR, how="left", maintain_order="left")
    return decoded.select(*PAIR, pl.col("spans").cast(SPANS).fill_null([]), "peak", found=pl.col("spans").is_not_null())
