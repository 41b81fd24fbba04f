"""Chooses between a model's int8 and float32 ONNX forms, on the evidence of the exam's own notes."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from notescore_core.exam.exam import PAIR
from notescore_core.metrics.counts import pair_counts, summarize
from notescore_core.model.card import ModelCard
from notescore_core.model.onnx.graph import onnx_graph
from notescore_core.model.onnx.ops import InputRange
from notescore_core.model.tokens import NoteTokenizer, TokenizedNote
from notescore_core.model.windows import windows
from notescore_core.scoring.calibration import Calibration, decide
from notescore_core.scoring.onnx_runtime import OnnxRuntime, open_session
from notescore_core.scoring.predictor import Predictor

TOLERANCE = 0.002  # of character F1
RANGE_NOTES = 12


def choose_graph(
    folder: Path, notes: Sequence[TokenizedNote], labels: pl.DataFrame, calibration: Calibration
) -> tuple[bytes, dict[str, Any]]:
    """The fastest graph whose character F1 on `notes` is at most the tolerance below float32's, and the figures."""
    card, tokenizer = ModelCard.load(folder), NoteTokenizer.load(folder)

    def scores(graph: bytes) -> pl.DataFrame:
        return Predictor(card, tokenizer, OnnxRuntime(graph)).scores(notes)

    exact = onnx_graph(folder)
    reference = scores(exact)
    figures: dict[str, Any] = {"checked_notes": len(notes)}
    if reference.is_empty():
        return exact, figures | {"precision": "float32"}
    for precision, ranges in _candidates(input_ranges(folder, notes[:RANGE_NOTES])):
        graph = onnx_graph(folder, ranges)
        changes = _f1_changes(reference, scores(graph), labels, calibration)
        figures |= changes
        if min(changes.values()) >= -TOLERANCE:
            return graph, figures | {"precision": precision}
    return exact, figures | {"precision": "float32"}


def input_ranges(folder: Path, notes: Sequence[TokenizedNote]) -> dict[str, InputRange]:
    card, tokenizer = ModelCard.load(folder), NoteTokenizer.load(folder)
    session = open_session(onnx_graph(folder, probe=True))
    seen = []
    for turn, note in enumerate(notes):
        wording = card.features[turn % len(card.features)].wording
        beside = tokenizer.encode(wording) if card.head == "pair" else None
        for window in windows(tokenizer, note.ids, card.max_tokens, beside)[:1]:
            inputs = session.run(None, {"ids": window.ids, "types": window.types})
            seen.append([(values.mean(axis=(0, 1)), np.abs(values).max(axis=(0, 1))) for values in inputs])
    by_layer = map(np.array, zip(*seen, strict=True))  # [window, statistic, channel]
    return {
        output.name: InputRange(statistics[:, 0].mean(axis=0), statistics[:, 1].max(axis=0))
        for output, statistics in zip(session.get_outputs(), by_layer, strict=True)
    }


def _candidates(ranges: dict[str, InputRange]) -> Iterator[tuple[str, dict[str, InputRange]]]:
    yield "int8", ranges
    yield "mixed", dict(list(ranges.items())[len(ranges) // 2 :])  # rounding in the early layers does most of the harm


def _f1_changes(
    reference: pl.DataFrame, scores: pl.DataFrame, labels: pl.DataFrame, calibration: Calibration
) -> dict[str, float]:
    changes = {"expected_f1_change": _expected_f1(reference, scores) - _expected_f1(reference, reference)}
    labels = labels.join(reference, on=PAIR, how="semi")
    before, after = (
        summarize(pair_counts(decide(each, calibration), labels))["char_f1"] for each in (reference, scores)
    )
    return changes if before is None else changes | {"char_f1_change": after - before}


def _expected_f1(reference: pl.DataFrame, scores: pl.DataFrame) -> float:
    """Character F1 if each token were right with the probability that the reference gives it. This needs no labels,
    so it also speaks for notes that the model has not learnt by heart."""
    size = (pl.col("end") - pl.col("start")).cast(pl.Float64)
    truth = reference.select(*PAIR, "token", truth=size * pl.col("probability"))
    chosen = scores.filter(pl.col("probability") >= 0.5).join(truth, on=[*PAIR, "token"], how="left")
    right, predicted = chosen.select(pl.col("truth").sum(), size.sum()).row(0)
    return 2 * right / (predicted + truth["truth"].sum()) if predicted else 0.0
