"""The runtimes that a careful user would pick for a saved model, each at the fastest settings that we found for it."""

import os
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import AutoModel

from notescore_core.model.card import HEAD_FILE
from notescore_core.model.device import pick_device
from notescore_core.model.source import quietly


class Peer(NamedTuple):
    logits: Callable[[np.ndarray, np.ndarray], np.ndarray]  # [sequence, token, output], from ids and their mask
    batch: int = 1  # on one core, sequences one at a time need no padding and stay in the cache


class Stock(nn.Module):
    def __init__(self, folder: Path, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        with quietly():
            self.encoder = AutoModel.from_pretrained(folder, dtype=dtype, use_kernels=False)
        head = load_file(folder / HEAD_FILE)
        self.head = nn.Linear(self.encoder.config.hidden_size, len(head["bias"]))
        self.head.load_state_dict(head)
        self.eval()

    def forward(self, ids: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.head(self.encoder(input_ids=ids, attention_mask=mask).last_hidden_state.float())


def transformers(folder: Path, dtype: torch.dtype) -> Peer:
    device = pick_device()
    model = Stock(folder, dtype).to(device)

    @torch.inference_mode()
    def logits(*inputs: np.ndarray) -> np.ndarray:
        return model(*(torch.from_numpy(each).to(device) for each in inputs)).cpu().numpy()

    return Peer(logits, 128 if device.type == "cuda" else 4)


def exported(folder: Path, samples: Sequence[np.ndarray], scratch: Path) -> dict[str, Peer]:
    """On one thread. `samples` are [1, tokens], for the ranges of OpenVINO's int8."""
    with warnings.catch_warnings(action="ignore"):
        example, lengths = (torch.from_numpy(samples[0]),), ({1: torch.export.Dim.DYNAMIC},)
        program = torch.export.export(Stock(folder), example, dynamic_shapes=lengths)
        return {"ONNX Runtime, int8": _onnx_runtime(program, scratch)} | _openvino(program, samples)


def _onnx_runtime(program: Any, scratch: Path) -> Peer:
    exact, rounded = scratch / "stock.onnx", scratch / "stock-int8.onnx"
    torch.onnx.export(program, f=exact, opset_version=23, verbose=False)
    model = onnx.load(exact)
    del model.graph.value_info[:]  # the quantizer infers shapes again, and stops where its own differ
    quantize_dynamic(model, rounded, op_types_to_quantize=["MatMul"], per_channel=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        rounded, options, disabled_optimizers=["SkipLayerNormFusion"]
    )  # it is slower
    return Peer(lambda ids, _: session.run(None, {"ids": ids})[0])


def _openvino(program: Any, samples: Sequence[np.ndarray]) -> dict[str, Peer]:
    if not (find_spec("openvino") and find_spec("nncf")):
        print("OpenVINO is left out. To compare with it: uv pip install openvino nncf", file=sys.stderr)
        return {}
    os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", NNCF_CI="1")  # both send telemetry from their import on
    import nncf
    import openvino

    def peer(model: Any) -> Peer:
        request = openvino.compile_model(model, "CPU", {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False})
        return Peer(lambda ids, _: request(ids)[0])

    exact = openvino.convert_model(program)
    rounded = nncf.quantize(
        exact, nncf.Dataset(samples), model_type=nncf.ModelType.TRANSFORMER, subset_size=len(samples)
    )
    precision = openvino.Core().get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
    return {"OpenVINO, int8": peer(rounded), f"OpenVINO, {precision}": peer(exact)}
