"""Chooses between a model's int8 and float32 ONNX forms, on the evidence of the exam's own notes."""

import gc
import logging
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from notescore_core.exam.exam import PAIR
from notescore_core.metrics.counts import pair_counts, summarize
from notescore_core.model.card import ModelCard
from notescore_core.model.onnx.export import NoOnnxForm, export_graph
from notescore_core.model.onnx.int8 import Ranges, input_ranges, quantize
from notescore_core.model.onnx.session import ONNX_FILE, ONNX_WEIGHTS
from notescore_core.model.tokens import NoteTokenizer, TokenizedNote
from notescore_core.model.windows import Window, windows
from notescore_core.scoring.calibration import Calibration, decide
from notescore_core.scoring.onnx_runtime import OnnxRuntime
from notescore_core.scoring.predictor import Predictor

TOLERANCE = 0.002  # of character F1
RANGE_NOTES = 12
log = logging.getLogger(__name__)


def add_graph(
    folder: Path, notes: Sequence[TokenizedNote], labels: pl.DataFrame, calibration: Calibration
) -> dict[str, Any]:
    """Writes into a model's folder the fastest graph whose character F1 on `notes` is at most the tolerance below
    float32's. Returns the CPU `runtime` and its `precision`, with what int8 did to character F1 if it was tried."""
    with _young_garbage_only(), tempfile.TemporaryDirectory(dir=folder.parent) as scratch:  # /tmp may be in memory
        try:
            exact = export_graph(folder, Path(scratch, "float32"))
        except NoOnnxForm as error:
            log.warning("%s It will score through PyTorch, which is slower on a CPU.", error)
            return {"runtime": "torch", "precision": "float32"}
        graph, figures = _choose(folder, exact, notes, labels, calibration)
        gc.collect()  # Windows moves no file that is still mapped
        for name in ONNX_WEIGHTS, ONNX_FILE:
            graph.with_name(name).replace(folder / name)
    return {"runtime": "onnx", "precision": graph.parent.name, "checked_notes": len(notes), **figures}


@contextmanager
def _young_garbage_only() -> Iterator[None]:
    """Searching all of PyTorch's and transformers' objects for garbage would take a quarter of an export's time."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def _choose(
    folder: Path, exact: Path, notes: Sequence[TokenizedNote], labels: pl.DataFrame, calibration: Calibration
) -> tuple[Path, dict[str, float]]:
    card, tokenizer = ModelCard.load(folder), NoteTokenizer.load(folder)

    def scores(graph: Path) -> pl.DataFrame:
        return Predictor(card, tokenizer, OnnxRuntime(graph)).scores(notes)

    reference = scores(exact)
    if reference.is_empty():
        return exact, {}
    for precision, ranges in _candidates(input_ranges(exact, typical_windows(card, tokenizer, notes))):
        graph = quantize(exact, ranges, exact.parent.with_name(precision))
        changes = _f1_changes(reference, scores(graph), labels, calibration)
        if min(changes.values()) >= -TOLERANCE:
            return graph, changes
    return exact, changes


def typical_windows(card: ModelCard, tokenizer: NoteTokenizer, notes: Sequence[TokenizedNote]) -> Iterator[Window]:
    for turn, note in enumerate(notes[:RANGE_NOTES]):
        wording = card.features[turn % len(card.features)].wording
        beside = tokenizer.encode(wording) if card.head == "pair" else None
        yield from windows(tokenizer, note.ids, card.max_tokens, beside)[:1]


def _candidates(ranges: Ranges) -> Iterator[tuple[str, Ranges]]:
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
    """Character F1 if each token were right with the probability that the reference gives it. This needs no marks,
    so it also speaks for notes that the model has not learnt by heart."""
    size = (pl.col("end") - pl.col("start")).cast(pl.Float64)
    truth = reference.select(*PAIR, "token", truth=size * pl.col("probability"))
    chosen = scores.filter(pl.col("probability") >= 0.5).join(truth, on=[*PAIR, "token"], how="left")
    right, predicted = chosen.select(pl.col("truth").sum(), size.sum()).row(0)
    return 2 * right / (predicted + truth["truth"].sum()) if predicted else 0.0
