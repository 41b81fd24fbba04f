"""Turns a trained model's folder into one that `Scorer.load` reads, or one that makes many pseudo labels quickly."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from notescore_core.config.gpus import gpu_count
from notescore_core.exam.coverage import example_counts
from notescore_core.exam.exam import LABELS, Exam
from notescore_core.lineage.store import share
from notescore_core.model.card import WEIGHTS_FILE, ModelCard
from notescore_core.model.integrity import seal
from notescore_core.model.tokens import TokenizedNote
from notescore_core.scoring.calibration import Calibration
from notescore_core.scoring.checks import expected_from
from notescore_core.scoring.predictor import Predictor
from notescore_core.scoring.scorer import Scorer

CHECKED_TOKENS = 100_000  # through the encoder, for each precision
CHECKED_WORK = 400_000_000 * CHECKED_TOKENS  # bytes of weights times tokens: a larger model reads fewer
LABELLED_SHARE = 0.8  # F1 against marks is the noisier of the two figures
WORTH_INT8 = 500  # passes through the encoder; PyTorch does fewer in the time that the export and its check take


def finish_release(
    folder: Path, exam: Exam, calibration: Calibration, sample: Sequence[TokenizedNote]
) -> dict[str, Any]:
    """Adds the rubric, the calibration and the ONNX form, whose figures it returns. `sample` holds marked and
    unmarked notes of the exam."""
    from notescore_core.scoring.quantization import add_graph  # imports PyTorch

    figures = add_graph(folder, _to_check(folder, sample, set(exam.labels["note_key"])), exam.labels, calibration)
    seal(folder)
    traits = {key: expectation.shares for key, expectation in expected_from(exam, exam.labels).items()}
    Scorer(folder, exam.rubric, calibration, example_counts(exam.labels), traits=traits).save()
    return figures


def worth_int8(folder: Path, notes: int) -> bool:
    return notes * _passes(ModelCard.load(folder)) >= WORTH_INT8 and not gpu_count()


def int8_predictor(folder: Path, sample: Sequence[TokenizedNote]) -> Predictor:
    """As a release would score, after the check that needs no marks. The model's folder stays as it is."""
    from notescore_core.scoring.quantization import add_graph

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:  # Windows keeps a file that is in use
        share(folder, copy := Path(scratch, "model"))
        add_graph(copy, _to_check(copy, sample, set()), LABELS.to_frame(), Calibration())
        return Predictor.load(copy, "cpu")


def _passes(card: ModelCard) -> float:
    """For each note."""
    return len(card.features) / len({feature.case for feature in card.features}) if card.head == "pair" else 1


def _to_check(folder: Path, sample: Sequence[TokenizedNote], labelled: set[str]) -> list[TokenizedNote]:
    """Marked and unmarked notes up to their budgets, in the random but repeatable order of their keys."""
    tokens = min(CHECKED_TOKENS, CHECKED_WORK / (folder / WEIGHTS_FILE).stat().st_size)
    budget = tokens / _passes(ModelCard.load(folder))
    written = sorted((note for note in sample if len(note.ids)), key=lambda note: note.key)
    chosen = []
    for has_labels, part in (True, LABELLED_SHARE), (False, 1 - LABELLED_SHARE):
        notes = [note for note in written if (note.key in labelled) == has_labels]
        chosen += notes[: np.searchsorted(np.cumsum([len(note.ids) for note in notes]), part * budget) + 1]
    return chosen
