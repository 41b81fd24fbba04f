"""How well predictions match marks: by character, as the competition counts, and by found / not found."""

from typing import Any

import numpy as np
import polars as pl

from notescore_core.exam.exam import PAIR, SPANS


def pair_counts(predictions: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    """A row per marked pair: its keys, whether `gold` and `predicted` say found, and `tp`, `fp`, `fn` characters.

    A pair without a prediction counts as predicted absent. A mark without a location counts no characters.
    """
    pairs = labels.select(*PAIR, gold="found", gold_spans=pl.col("spans").cast(SPANS)).join(
        predictions.select(*PAIR, predicted="found", predicted_spans=pl.col("spans").cast(SPANS)),
        on=PAIR,
        how="left",
        maintain_order="left",
    )
    gold_spans, predicted_spans = _flatten(pairs["gold_spans"]), _flatten(pairs["predicted_spans"])
    gold, predicted = _covered(gold_spans, pairs.height), _covered(predicted_spans, pairs.height)
    either = _covered(np.concatenate([gold_spans, predicted_spans]), pairs.height)
    located = pairs["gold_spans"].is_not_null().to_numpy()
    return pairs.select(*PAIR, "gold", pl.col("predicted").fill_null(False)).with_columns(
        tp=gold + predicted - either, fp=(either - gold) * located, fn=either - predicted
    )


def summarize(counts: pl.DataFrame) -> dict[str, Any]:
    """Micro-averaged figures over the rows of `pair_counts`. One that these marks leave undefined is None."""
    tp, fp, fn = (int(counts[column].sum()) for column in ("tp", "fp", "fn"))
    pairs, gold, predicted = counts.height, int(counts["gold"].sum()), int(counts["predicted"].sum())
    both = int((counts["gold"] & counts["predicted"]).sum())
    agreed = pairs - gold - predicted + 2 * both
    by_chance = gold * predicted + (pairs - gold) * (pairs - predicted)
    return {
        "char_f1": _ratio(2 * tp, 2 * tp + fp + fn) if tp + fn else None,
        "char_precision": _ratio(tp, tp + fp),
        "char_recall": _ratio(tp, tp + fn),
        "found_f1": _ratio(2 * both, gold + predicted) if gold else None,
        "found_precision": _ratio(both, predicted),
        "found_recall": _ratio(both, gold),
        "found_accuracy": _ratio(agreed, pairs),
        "kappa": _ratio(pairs * agreed - by_chance, pairs**2 - by_chance),
        "notes": counts["note_key"].n_unique(),
        "pairs": pairs,
        "positives": gold,
    }


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _flatten(spans: pl.Series) -> np.ndarray:
    """A row of (pair, start, end) for each span."""
    flat = spans.to_frame("span").with_row_index("pair").explode("span").drop_nulls()
    return np.column_stack([flat["pair"].to_numpy(), flat["span"].to_numpy().reshape(-1, 2)]).astype(np.int64)


def _covered(spans: np.ndarray, pairs: int) -> np.ndarray:
    """How many characters the union of each pair's spans covers."""
    # With every pair moved to its own stretch of one long line, a single sweep serves them all.
    line = spans[:, 1:] + (spans[:, :1] << 32)
    order = np.argsort(line[:, 0])
    start, end = line[order].T
    reached = np.maximum.accumulate(np.concatenate([[0], end]))[:-1]
    fresh = np.maximum(end - np.maximum(start, reached), 0)
    return np.bincount(spans[order, 0], weights=fresh, minlength=pairs).astype(np.int64)
