"""Turns a trained model's folder into one that `Scorer.load` reads."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from notescore_core.exam.coverage import example_counts
from notescore_core.exam.exam import Exam
from notescore_core.model.card import WEIGHTS_FILE, ModelCard
from notescore_core.model.integrity import seal
from notescore_core.model.tokens import TokenizedNote
from notescore_core.scoring.calibration import Calibration
from notescore_core.scoring.scorer import Scorer

CHECKED_TOKENS = 100_000  # through the encoder, for each precision
CHECKED_WORK = 400_000_000 * CHECKED_TOKENS  # bytes of weights times tokens: a larger model reads fewer
LABELLED_SHARE = 0.8  # F1 against labels is the noisier of the two figures


def finish_release(
    folder: Path, exam: Exam, calibration: Calibration, sample: Sequence[TokenizedNote]
) -> dict[str, Any]:
    """Adds the rubric, the calibration and the ONNX form, whose figures it returns. `sample` holds labelled and
    unlabelled notes of the exam."""
    from notescore_core.scoring.quantization import add_graph  # imports PyTorch

    figures = add_graph(folder, _to_check(folder, sample, set(exam.labels["note_key"])), exam.labels, calibration)
    seal(folder)
    Scorer(folder, exam.rubric, calibration, example_counts(exam.labels)).save()
    return figures


def _to_check(folder: Path, sample: Sequence[TokenizedNote], labelled: set[str]) -> list[TokenizedNote]:
    """Labelled and unlabelled notes up to their budgets, in the random but repeatable order of their keys."""
    card = ModelCard.load(folder)
    passes = len(card.features) / len({feature.case for feature in card.features}) if card.head == "pair" else 1
    budget = min(CHECKED_TOKENS, CHECKED_WORK / (folder / WEIGHTS_FILE).stat().st_size) / passes
    written = sorted((note for note in sample if len(note.ids)), key=lambda note: note.key)
    chosen = []
    for has_labels, share in (True, LABELLED_SHARE), (False, 1 - LABELLED_SHARE):
        notes = [note for note in written if (note.key in labelled) == has_labels]
        chosen += notes[: np.searchsorted(np.cumsum([len(note.ids) for note in notes]), share * budget) + 1]
    return chosen
