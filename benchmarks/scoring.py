"""Text to spans: notescore beside stock transformers, which reads either every pair or every note once."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import polars as pl
import torch

from benchmarks.results import Result
from benchmarks.stock_scoring import StockScorer
from benchmarks.workload import MINILM, add_int8, write_exam, write_model
from notescore_core.exam.exam import Exam
from notescore_core.scoring.scorer import Scorer

CORPUS_NOTES = 42_146
ROUNDS = 3
PAIRS, NOTES = "transformers, sorted pairs", "transformers, one pass per note"

System = tuple[Callable[[pl.DataFrame], object], pl.DataFrame]  # what scores, and the notes that it is timed on


def run() -> list[Result]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if torch.cuda.is_available():
            return _on_gpu(folder / "large", write_exam(folder / "exam", CORPUS_NOTES))
        exam = write_exam(folder / "exam", 64)
        return _on_cpu(folder / "small", exam, MINILM, "MiniLM-L6", 64) + _on_cpu(
            folder / "xsmall", exam, "v3-xsmall", "v3-xsmall shape", 24
        )


def _on_cpu(folder: Path, exam: Exam, shape: str, name: str, count: int) -> list[Result]:
    notes = exam.notes.head(count)
    exact = Scorer.load(write_model(folder, exam, shape), "cpu")
    exact.predict(notes.head(1))  # so that it has its graph before the int8 one is written
    add_int8(folder, exam)
    stock = StockScorer(folder, exam.rubric)
    rates = _rates(
        {
            "notescore, int8": (Scorer.load(folder, "cpu").predict, notes),
            "notescore, float32": (exact.predict, notes),
            NOTES: (stock.by_notes, notes),
            PAIRS: (stock.by_pairs, _of_mean_length(notes, count // 16)),
        }
    )
    return _rows(f"Scoring, text to spans, {name}", rates, {NOTES: "; target 1.5x", PAIRS: "; target 20x"})


def _on_gpu(folder: Path, exam: Exam) -> list[Result]:
    stock = StockScorer(write_model(folder, exam, "v3-large"), exam.rubric)
    rates = _rates(
        {
            "notescore": (Scorer.load(folder, "torch").predict, exam.notes),
            NOTES: (stock.by_notes, exam.notes.head(4096)),
            PAIRS: (stock.by_pairs, exam.notes.head(400)),
        }
    )
    work = "Scoring, text to spans, v3-large shape, float16"
    whole = Result(work, f"notescore, {CORPUS_NOTES:,} notes", CORPUS_NOTES / rates["notescore"], "s", "target 20")
    return [*_rows(work, rates, {PAIRS: "; target 40x"}), whole]


def _of_mean_length(notes: pl.DataFrame, count: int) -> pl.DataFrame:
    """Pairs are too slow to time on many notes, so they get typical ones."""
    length = pl.col("pn_history").str.len_chars()
    return notes.sort((length - length.mean()).abs()).head(count)


def _rates(systems: dict[str, System]) -> dict[str, float]:
    """Notes a second in each system's best round, which leaves out loading and compiling. They take turns, so that a
    busy spell on the machine hits them all."""
    best = dict.fromkeys(systems, 0.0)
    for _ in range(ROUNDS):
        for name, (score, notes) in systems.items():
            started = time.perf_counter()
            score(notes)
            best[name] = max(best[name], notes.height / (time.perf_counter() - started))
    return best


def _rows(work: str, rates: dict[str, float], targets: dict[str, str]) -> list[Result]:
    """The first system is ours, and every other is compared with it."""
    ours, *others = rates
    remarks = {name: f"the first row is {rates[ours] / rates[name]:.3g}x{targets.get(name, '')}" for name in others}
    return [Result(work, name, rate, "notes/s", remarks.get(name, "")) for name, rate in rates.items()]
