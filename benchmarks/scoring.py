"""Text to spans with MiniLM-L6 on one core, or with v3-large's shape on a GPU: notescore beside its peers."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import polars as pl
import torch
from onnx import TensorProto, helper, numpy_helper
from transformers import AutoConfig

from benchmarks import scoring_peers
from benchmarks.results import Result
from benchmarks.stock_scoring import StockScorer
from benchmarks.workload import MINILM, add_int8, write_exam, write_model
from notescore_core.exam.exam import Exam
from notescore_core.model.onnx.session import open_session
from notescore_core.model.token_table import tokenize_notes
from notescore_core.scoring.decoding import decode
from notescore_core.scoring.predictor import Predictor
from notescore_core.scoring.scorer import Scorer

CORPUS_NOTES = 42_146
ROUNDS = 5
PAIRS, PRODUCTS = "transformers, a pass for each item", "the int8 matrix products alone"

System = tuple[Callable[[pl.DataFrame], object], pl.DataFrame]  # what scores, and the notes that it is timed on


def run() -> list[Result]:
    if not torch.cuda.is_available():
        return on_one_core(MINILM, "MiniLM-L6", 64, every_peer=True)
    with tempfile.TemporaryDirectory() as scratch:
        exam = write_exam(Path(scratch, "exam"), CORPUS_NOTES)
        folder = write_model(Path(scratch, "model"), exam, "v3-large")
        stock, peer = StockScorer(folder, exam.rubric), scoring_peers.transformers(folder, torch.float16)
        systems: dict[str, System] = {
            "notescore": (Scorer.load(folder, "torch").predict, exam.notes),
            "transformers": (partial(stock.by_notes, peer), exam.notes.head(4096)),
            PAIRS: (partial(stock.by_pairs, peer), exam.notes.head(400)),
        }
        return _compare("Scoring, text to spans, v3-large shape, float16", systems, time.perf_counter)


def on_one_core(shape: str, name: str, count: int, every_peer: bool = False) -> list[Result]:
    os.environ.update(OMP_NUM_THREADS="1", CUDA_VISIBLE_DEVICES="-1")
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        exam = write_exam(Path(scratch, "exam"), count)
        folder = write_model(Path(scratch, "model"), exam, shape)
        systems = _ours(folder, exam) | _peers(folder, exam, every_peer)
        return _compare(f"Scoring on one core, text to spans, {name}", systems, time.process_time)


def _ours(folder: Path, exam: Exam) -> dict[str, System]:
    exact = add_int8(folder, exam).parent
    shutil.copytree(folder, exact, ignore=shutil.ignore_patterns("*.onnx*", "checksums.json"), dirs_exist_ok=True)
    predictor = Predictor.load(folder, "cpu")

    def spans(notes: pl.DataFrame) -> pl.DataFrame:
        return decode(predictor.scores(tokenize_notes(predictor.tokenizer, notes)), 0.5)

    return {
        "notescore, int8": (Scorer.load(folder, "cpu").predict, exam.notes),
        "notescore, int8, spans alone": (spans, exam.notes),
        "notescore, float32": (Scorer.load(exact, "cpu").predict, _typical(exam.notes, 4)),
    }


def _peers(folder: Path, exam: Exam, every_peer: bool) -> dict[str, System]:
    stock, notes = StockScorer(folder, exam.rubric), exam.notes
    exact = scoring_peers.transformers(folder, torch.float32)
    ids = [np.array([each]) for each in stock.tokenizer(notes["pn_history"].to_list())["input_ids"]]
    fast = scoring_peers.exported(folder, ids[:8], folder.parent) if every_peer else {}
    systems: dict[str, System] = {name: (partial(stock.by_notes, peer), notes) for name, peer in fast.items()}
    if torch.cpu.get_capabilities().get("avx512_bf16"):
        half = scoring_peers.transformers(folder, torch.bfloat16)
        systems["transformers, bf16"] = partial(stock.by_notes, half), _typical(notes, 4)
    systems["transformers, float32"] = partial(stock.by_notes, exact), _typical(notes, 4)
    if every_peer:
        systems[PAIRS] = partial(stock.by_pairs, exact), _typical(notes, 64)
    return systems | {PRODUCTS: (_products(folder, [each.size for each in ids]), notes)}


def _typical(notes: pl.DataFrame, one_in: int) -> pl.DataFrame:
    """Slow systems are timed on fewer notes: those nearest the mean length, which also need the least padding."""
    length = pl.col("pn_history").str.len_chars()
    return notes.sort((length - length.mean()).abs()).head(max(1, notes.height // one_in))


def _products(folder: Path, lengths: list[int]) -> Callable[[pl.DataFrame], object]:
    """The encoder's linear layers on inputs that are already in int8, with no attention and nothing in between."""
    config, rng = AutoConfig.from_pretrained(folder), np.random.default_rng(0)
    width, wide = config.hidden_size, config.intermediate_size
    shapes = [(width, 3 * width), (width, width), (width, wide), (wide, width)] * config.num_hidden_layers
    weights = [numpy_helper.from_array(rng.integers(-63, 64, each, np.int8), f"w{i}") for i, each in enumerate(shapes)]
    nodes = [helper.make_node("MatMulInteger", [f"x{size}", f"w{i}"], [f"y{i}"]) for i, (size, _) in enumerate(shapes)]
    inputs = [helper.make_tensor_value_info(f"x{size}", TensorProto.UINT8, [None, size]) for size in (width, wide)]
    output = helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.INT32, None)
    graph = helper.make_graph(nodes, "products", inputs, [output], weights)
    model = onnx.ModelProto(graph=graph, ir_version=10, opset_import=[helper.make_opsetid("", 23)])
    session = open_session(model.SerializeToString())
    feeds = [{f"x{size}": rng.integers(256, size=(n, size), dtype=np.uint8) for size in (width, wide)} for n in lengths]
    return lambda _: [session.run(None, feed) for feed in feeds]


def _compare(work: str, systems: dict[str, System], clock: Callable[[], float]) -> list[Result]:
    """Notes a second in each system's best round, which leaves out loading and compiling. They take turns, so that a
    busy spell on the machine hits them all. The first is ours."""
    rates = dict.fromkeys(systems, 0.0)
    for _ in range(ROUNDS):
        for name, (score, notes) in systems.items():
            started = clock()
            score(notes)
            rates[name] = max(rates[name], notes.height / (clock() - started))
    ours, *others = rates
    remarks = {name: f"the first row is {rates[ours] / rates[name]:.3g}x" for name in others}
    if PRODUCTS in rates:
        remarks[PRODUCTS] = f"the first row reaches {rates[ours] / rates[PRODUCTS]:.0%}"
    return [Result(work, name, rate, "notes/s", remarks.get(name, "")) for name, rate in rates.items()]
