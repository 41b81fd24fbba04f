"""A small exam and untrained models whose outputs vary enough to tell right from wrong."""

import polars as pl
import torch

from notescore_core.exam.exam import LABELS, RUBRIC, Exam, rubric_features
from notescore_core.exam.identity import feature_key, note_key
from notescore_core.model.span_model import SpanModel
from tests.encoders import TEXT

ITEMS = [
    ("000", "01", "Chest-pain", 1.0),
    ("001", "01", "Lightheaded-OR-dizzy", 2.0),
    ("002", "01", "Family-history-of-MI", 0.5),
    ("100", "2", "Nausea", 1.0),
]
LINES = TEXT.splitlines()
TEXTS = [*LINES[:6], "pain", "😀 é\r\n" + "\r\n".join(LINES * 3)]


def rubric_of(items=ITEMS):
    return pl.DataFrame([(feature_key(item[1], item[2]), *item) for item in items], schema=RUBRIC, orient="row")


def notes_of(texts=TEXTS):
    """Every third note is of the second case."""
    rows = [(str(number), "2" if number % 3 == 2 else "01", text) for number, text in enumerate(texts)]
    columns = ["note_key", "pn_num", "case_num", "pn_history"]
    return pl.DataFrame(
        [(note_key(*row), *row) for row in rows], schema=dict.fromkeys(columns, pl.String), orient="row"
    )


def exam_of(labels=()):
    return Exam(rubric_of(), notes_of(), pl.DataFrame(list(labels), schema=LABELS, orient="row"))


def save_model(encoder, folder, head="checklist", max_tokens=512):
    torch.manual_seed(0)
    model = SpanModel.start(encoder, head, rubric_features(rubric_of()), max_tokens)
    with torch.no_grad():
        for parameter in model.parameters():  # fresh biases are zero and fresh attention is even, which hides mistakes
            parameter += 0.15 * torch.randn_like(parameter)
        model.head.bias.fill_(-1.0)
    model.save(folder)
    return folder
