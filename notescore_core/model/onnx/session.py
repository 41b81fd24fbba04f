"""Opens an ONNX graph in ONNX Runtime. Scoring needs nothing else from this folder."""

from pathlib import Path

import numpy as np
import onnxruntime

from notescore_core.model.windows import Window

ONNX_FILE = "model.onnx"
ONNX_WEIGHTS = "model.onnx.data"


def open_session(graph: Path | bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # it would keep a plan for every length of note
    # The graph comes optimized. ONNX Runtime's own fusion of a sum and a layer norm is several times slower than both.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4  # its errors are raised as well
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def feed(window: Window) -> dict[str, np.ndarray]:
    return {"ids": window.ids, "types": window.types}
