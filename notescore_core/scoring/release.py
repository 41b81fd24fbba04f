"""Turns a trained model's folder into one that `Scorer.load` reads."""

from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from notescore_core.exam.exam import Exam
from notescore_core.exam.tokens import TokenizedNote
from notescore_core.files import replacing
from notescore_core.model.card import ModelCard
from notescore_core.model.onnx import has_onnx_form
from notescore_core.scoring.calibration import Calibration
from notescore_core.scoring.coverage import example_counts
from notescore_core.scoring.onnx_runtime import ONNX_FILE
from notescore_core.scoring.quantization import choose_graph
from notescore_core.scoring.scorer import Scorer

CHECKED_TOKENS = 60_000  # through the encoder, for each precision


def finish_release(
    folder: Path, exam: Exam, calibration: Calibration, sample: Sequence[TokenizedNote]
) -> dict[str, Any]:
    """Adds the rubric, the calibration and the ONNX form. `sample` holds labelled and unlabelled notes of the exam.

    Returns the CPU `runtime` and its `precision`, with what int8 did to character F1 if it was tried.
    """
    figures: dict[str, Any] = {"runtime": "torch", "precision": "float32"}
    if has_onnx_form(folder):
        notes = _to_check(sample, exam, ModelCard.load(folder))
        graph, found = choose_graph(folder, notes, exam.labels, calibration)
        with replacing(folder / ONNX_FILE) as partial:
            partial.write_bytes(graph)
        figures = {"runtime": "onnx", **found}
    Scorer(folder, exam.rubric, calibration, example_counts(exam.labels)).save()
    return figures


def _to_check(sample: Sequence[TokenizedNote], exam: Exam, card: ModelCard) -> list[TokenizedNote]:
    """Labelled and unlabelled notes in turn, in the random but repeatable order of their keys, up to the budget."""
    labelled = set(exam.labels["note_key"])
    notes = sorted((note for note in sample if note.text.strip()), key=lambda note: note.key)
    kinds = ([note for note in notes if (note.key in labelled) == kind] for kind in (True, False))
    notes = [note for turn in zip_longest(*kinds) for note in turn if note]
    passes = len(card.features) / len({feature.case for feature in card.features}) if card.head == "pair" else 1
    spent = np.cumsum([len(note.ids) * passes for note in notes])
    return notes[: np.searchsorted(spent, CHECKED_TOKENS) + 1]
