"""Embeds short texts with a BERT sentence encoder. Its graph is built straight from the weights, without PyTorch."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from notescore_core.config.cpu import cores
from notescore_core.errors import InputError, NoEncoderError
from notescore_core.files import read_json, reading
from notescore_core.model.onnx.session import open_session
from notescore_core.model.source import encoder_folder
from notescore_core.scoring.live.embeddings import SETTING

MOST_TOKENS = 32  # of a text
CALL_TOKENS = 512
BLOCK = 128  # inputs that share an 8-bit scale. No scale is shared between tokens, so no text can move another.
OWN = "com.microsoft"  # ONNX Runtime's operators


def embed(source: str, texts: Sequence[str], progress: Callable[[int, int], None] | None = None) -> np.ndarray:
    """A row of length 1 for each text."""
    folder = _folder(source)
    with reading(folder):
        config, weights = read_json(folder / "config.json"), load_file(folder / "model.safetensors")
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(MOST_TOKENS)
    ids = [each.ids for each in tokenizer.encode_batch_fast(list(texts))]
    session = open_session(_Graph(weights, config).serialized())
    words_VD = weights["embeddings.word_embeddings.weight"]
    places_LD = weights["embeddings.position_embeddings.weight"] + weights["embeddings.token_type_embeddings.weight"][0]
    vectors = np.empty((len(ids), words_VD.shape[1]), np.float16)

    def read(rows: list[int]) -> int:
        ids_BL = np.array([ids[row] for row in rows])
        (states_BLD,) = session.run(None, {"tokens": words_VD[ids_BL] + places_LD[: ids_BL.shape[1]]})
        sums = states_BLD.sum(axis=1)
        vectors[rows] = sums / np.linalg.norm(sums, axis=1, keepdims=True)
        return len(rows)

    calls = []
    for length, alike in groupby(sorted(range(len(ids)), key=lambda row: len(ids[row])), lambda row: len(ids[row])):
        rows, size = list(alike), CALL_TOKENS // length
        calls += [rows[first : first + size] for first in range(0, len(rows), size)]
    with ThreadPoolExecutor(cores()) as pool:
        done = 0
        for count in pool.map(read, calls):
            done += count
            if progress:
                progress(done, len(ids))
    return vectors


def _folder(source: str) -> Path:
    remedy = f"Set {SETTING} to the folder of a BERT sentence encoder, such as a copy of all-MiniLM-L6-v2."
    try:
        folder = encoder_folder(source)
    except InputError as error:
        raise NoEncoderError(f"The live grader's encoder '{source}' could not be downloaded. {remedy}") from error
    needed = ("config.json", "model.safetensors", "tokenizer.json")
    if not all((folder / name).is_file() for name in needed) or read_json(folder / needed[0])["model_type"] != "bert":
        raise InputError(f"{folder} is not a BERT model with {', '.join(needed)}. {remedy}")
    return folder


class _Graph:
    """From the sums of the tokens' embeddings to the last layer's states, for texts of one length."""

    def __init__(self, weights: dict[str, np.ndarray], config: dict[str, Any]) -> None:
        self._weights, self._config = weights, config
        self._nodes: list[Any] = []
        self._constants: list[TensorProto] = []

    def serialized(self) -> bytes:
        states = self._norm("tokens", "embeddings.LayerNorm")
        for layer in range(self._config["num_hidden_layers"]):
            states = self._layer(states, f"encoder.layer.{layer}")
        ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in ("tokens", states)]
        graph = helper.make_graph(self._nodes, "encoder", ends[0], ends[1], self._constants)
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid(OWN, 1)]
        return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString())

    def _layer(self, states: str, name: str) -> str:
        parts = [self._linear(states, f"{name}.attention.self.{part}") for part in ("query", "key", "value")]
        heard = self._op("MultiHeadAttention", *parts, domain=OWN, num_heads=self._config["num_attention_heads"])
        states = self._output(heard, states, f"{name}.attention.output")
        return self._output(
            self._op("Gelu", self._linear(states, f"{name}.intermediate.dense")), states, f"{name}.output"
        )

    def _output(self, value: str, residual: str, name: str) -> str:
        return self._norm(self._op("Add", self._linear(value, f"{name}.dense"), residual), f"{name}.LayerNorm")

    def _norm(self, value: str, name: str) -> str:
        scale, bias = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        return self._op("LayerNormalization", value, scale, bias, epsilon=self._config["layer_norm_eps"])

    def _linear(self, value: str, name: str) -> str:
        weight_OI = self._weights[f"{name}.weight"]
        outputs, inputs = weight_OI.shape
        blocks = np.pad(weight_OI, [(0, 0), (0, -inputs % BLOCK)]).reshape(outputs, -1, BLOCK)
        scales = np.maximum(np.abs(blocks).max(axis=2), 1e-12) / np.float32(127)
        steps = (np.rint(blocks / scales[..., None]) + 128).astype(np.uint8)
        shape = {"K": inputs, "N": outputs, "bits": 8, "block_size": BLOCK, "accuracy_level": 4}
        return self._op("MatMulNBits", value, steps, scales, "", "", self._weights[f"{name}.bias"], domain=OWN, **shape)

    def _op(self, kind: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        name = f"{kind}{len(self._nodes)}"
        names = [each if isinstance(each, str) else f"{name}.{place}" for place, each in enumerate(inputs)]
        self._constants += [
            numpy_helper.from_array(each, named)
            for each, named in zip(inputs, names, strict=True)
            if not isinstance(each, str)
        ]
        self._nodes.append(helper.make_node(kind, names, [name], **attributes))
        return name
