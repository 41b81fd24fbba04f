"""Scoring with a model's ONNX forms."""

from polars.testing import assert_frame_equal
from torch import cuda

from notescore_core.model.onnx.int8 import input_ranges, quantize
from notescore_core.scoring.onnx_runtime import OnnxRuntime
from notescore_core.scoring.predictor import Predictor
from notescore_core.scoring.quantization import typical_windows


def int8_predictor(folder, notes, scratch):
    exact, graph = Predictor.load(folder, "cpu"), folder / "model.onnx"
    ranges = input_ranges(graph, typical_windows(exact.card, exact.tokenizer, notes))
    return Predictor(exact.card, exact.tokenizer, OnnxRuntime(quantize(graph, ranges, scratch)))


def assert_runtimes_agree(folder, notes):
    assert (folder / "model.onnx").exists()
    by_onnx, by_torch = (Predictor.load(folder, runtime).scores(notes, floor=0) for runtime in ("cpu", "torch"))
    assert_frame_equal(by_onnx, by_torch, abs_tol=5e-3 if cuda.is_available() else 2e-5, rel_tol=0)


def assert_close_but_rounded(exact, rounded, notes):
    before, after = (each.scores(notes, floor=0)["probability"] for each in (exact, rounded))
    assert 1e-5 < (before - after).abs().mean() < 0.01
