"""What the scoring benchmarks score: synthetic notes in the NBME corpus's proportions, and untrained models."""

from pathlib import Path

import numpy as np
import polars as pl
import torch
from transformers import AutoModel

from benchmarks.shapes import SHAPES, deberta_config
from notescore_core.demo.writer import write_demo_exam
from notescore_core.exam.exam import Exam
from notescore_core.exam.reader import read_exam
from notescore_core.model.card import ModelCard
from notescore_core.model.encoder import Encoder, load_encoder
from notescore_core.model.integrity import seal
from notescore_core.model.onnx.export import export_graph
from notescore_core.model.onnx.int8 import input_ranges, quantize
from notescore_core.model.packed import Packed
from notescore_core.model.span_model import SpanModel
from notescore_core.model.token_table import tokenize_notes
from notescore_core.model.tokens import NoteTokenizer
from notescore_core.model.windows import windows
from notescore_core.scoring.calibration import Calibration
from notescore_core.scoring.quantization import typical_windows
from notescore_core.scoring.scorer import Scorer

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
CASES, FEATURES = 10, 145
TOKENS, SPREAD = 204, 35
MARKED_SHARE = 0.005  # of an item's tokens. They are scattered, so this makes about a span a pair, as training does


def write_exam(folder: Path, notes: int) -> Exam:
    """Stretches of the demo's notes, run together until they are as long as real ones."""
    write_demo_exam(folder / "demo", labelled=0, unlabelled=300)
    demo = read_exam(folder / "demo")
    (prose,) = NoteTokenizer.from_encoder(MINILM).tokenize([""], [""], ["\r\n".join(demo.notes["pn_history"])])
    rng = np.random.default_rng(0)
    lengths = rng.normal(TOKENS, SPREAD, notes).clip(30, 300).astype(int)
    firsts = rng.integers(len(prose.ids) - lengths)
    edges = zip(prose.offsets[firsts, 0], prose.offsets[firsts + lengths - 1, 1], strict=True)
    texts = [prose.text[start:end] for start, end in edges]
    wordings = np.resize(demo.rubric["feature_text"].unique(maintain_order=True).to_numpy(), FEATURES).tolist()
    rubric = {"feature_num": range(FEATURES), "case_num": np.arange(FEATURES) * CASES // FEATURES}
    pl.DataFrame(rubric | {"feature_text": wordings}).write_csv(folder / "features.csv")
    table = {"pn_num": range(notes), "case_num": np.arange(notes) % CASES, "pn_history": texts}
    pl.DataFrame(table).write_csv(folder / "patient_notes.csv")
    return read_exam(folder)


def write_model(folder: Path, exam: Exam, shape: str = MINILM) -> Path:
    """A checklist scorer with a random head that finds a realistic number of spans. `shape` is a hub name, or the name
    of a DeBERTa, which gets random weights and MiniLM's tokenizer."""
    torch.manual_seed(0)
    encoder = Encoder(AutoModel.from_config(deberta_config(shape))) if shape in SHAPES else load_encoder(shape)
    tokenizer = NoteTokenizer.from_encoder(MINILM if shape in SHAPES else shape)
    model = SpanModel(encoder, tokenizer, ModelCard("checklist", tuple(exam.features), 512)).eval()
    sample = [
        each for note in tokenize_notes(tokenizer, exam.notes.head(4)) for each in windows(tokenizer, note.ids, 512)
    ]
    with torch.no_grad():
        logits = model(Packed.of(sample))
        stretch = 4 / logits.std(dim=0)
        model.head.weight *= stretch[:, None]
        model.head.bias.sub_(logits.quantile(1 - MARKED_SHARE, dim=0)).mul_(stretch)
    model.save(folder)
    Scorer(folder, exam.rubric, Calibration(), examples={}).save()
    return folder


def add_int8(folder: Path, exam: Exam) -> Path:
    """Unchecked, since a random head has no F1 to keep. Returns the float32 graph, which is left beside the folder."""
    exact, tokenizer = export_graph(folder, folder.with_suffix(".float32")), NoteTokenizer.load(folder)
    sample = typical_windows(ModelCard.load(folder), tokenizer, tokenize_notes(tokenizer, exam.notes.head(4)))
    quantize(exact, input_ranges(exact, sample), folder)
    seal(folder)
    return exact
