"""A saved span model as an ONNX graph of one sequence: `ids` and `types` in, `logits` [tokens, outputs] out.

The graph is written straight from the weights. That takes about a second and no PyTorch, and gives fused attention
with DeBERTa's position projections already worked out, which a traced export does not.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from onnx import TensorProto
from safetensors.numpy import load_file

from notescore_core.files import read_json
from notescore_core.model.card import HEAD_FILE, ModelCard
from notescore_core.model.onnx.ops import RUNTIME_DOMAIN, Graph, InputRange

WEIGHTS_FILE = "model.safetensors"
LARGEST_WEIGHTS = 1_800_000_000  # bytes; an ONNX file ends at 2 GiB, and the position tables come on top
ACTIVATIONS = {"gelu": "Gelu", "relu": "Relu", "tanh": "Tanh"}
POSITIONS_AFTER_PADDING = ("roberta", "xlm-roberta", "camembert")


def has_onnx_form(folder: Path) -> bool:
    """BERT, RoBERTa, and DeBERTa-v2/v3 with the published models' options, up to the size of v3-large."""
    config, weights = read_json(folder / "config.json"), folder / WEIGHTS_FILE
    if config["model_type"] == "deberta-v2":
        known = (
            config["relative_attention"]
            and config.get("share_att_key")
            and config.get("position_buckets", -1) > 0
            and set(config["pos_att_type"] or ()) == {"c2p", "p2c"}
            and config.get("conv_act", "tanh") in ACTIVATIONS
        )
    else:
        known = config["model_type"] in ("bert", *POSITIONS_AFTER_PADDING) and not config.get("is_decoder")
    fits = weights.is_file() and weights.stat().st_size <= LARGEST_WEIGHTS
    return bool(known and fits and config["hidden_act"] in ACTIVATIONS)


def onnx_graph(folder: Path, int8: Mapping[str, InputRange] | None = None, probe: bool = False) -> bytes:
    """With `probe`, the outputs are instead the inputs of the encoder's linear layers, under the names `int8` takes."""
    graph = Graph(int8 or {})
    hidden = _Encoder(graph, folder).encode(graph.input("ids"), graph.input("types"))
    if probe:
        for name, value in graph.linear_inputs.items():
            graph.output(name, value)
    else:
        head = load_file(folder / HEAD_FILE)
        logits = graph.linear("head", hidden, head["weight"].T.astype(np.float32), head["bias"].astype(np.float32))
        graph.output("logits", graph.op("Squeeze", logits, [0]))
    return graph.to_bytes()


class _Distances(NamedTuple):
    """DeBERTa's relative positions for one sequence."""

    table: np.ndarray
    used: tuple[str, str]  # the first row that this length needs, and the one after the last
    by_query: str  # [1, heads, query, key]: each pair of tokens' row among the used ones
    by_key: str  # the same, as [1, heads, key, query]


class _Encoder:
    """Values have the shape [1, tokens, width] unless their name says otherwise."""

    def __init__(self, graph: Graph, folder: Path) -> None:
        self.graph, self.op = graph, graph.op
        self.config = read_json(folder / "config.json")
        self.weights = {name: w.astype(np.float32, copy=False) for name, w in load_file(folder / WEIGHTS_FILE).items()}
        self.longest = ModelCard.load(folder).max_tokens
        self.heads = self.config["num_attention_heads"]

    def encode(self, ids: str, types: str) -> str:
        length = self.op("Shape", ids)
        hidden = embedded = self._embed(ids, types, length)
        distances = self._distances(length) if self.config["model_type"] == "deberta-v2" else None
        for index in range(self.config["num_hidden_layers"]):
            layer = f"encoder.layer.{index}"
            context = self._attend(f"{layer}.attention.self", hidden, distances)
            hidden = self._add_norm(f"{layer}.attention.output", context, hidden, activated=False)
            wide = self.op(ACTIVATIONS[self.config["hidden_act"]], self._linear(f"{layer}.intermediate.dense", hidden))
            hidden = self._add_norm(f"{layer}.output", wide, hidden, activated=True)
            if index == 0 and "encoder.conv.conv.weight" in self.weights:
                hidden = self._norm("encoder.conv.LayerNorm", self.op("Add", hidden, self._convolve(embedded)))
        return hidden

    def _embed(self, ids: str, types: str, length: str) -> str:
        op, weights = self.op, self.weights
        words = weights["embeddings.word_embeddings.weight"]
        words = words.astype(np.float16) if self.graph.int8 else words  # most of the file, and so of its loading time
        hidden = op("Cast", op("Gather", words, ids), to=TensorProto.FLOAT)
        if (positions := weights.get("embeddings.position_embeddings.weight")) is not None:
            first = self.config["pad_token_id"] + 1 if self.config["model_type"] in POSITIONS_AFTER_PADDING else 0
            hidden = op("Add", hidden, op("Slice", positions[first : first + self.longest], [0], length))
        if (kinds := weights.get("embeddings.token_type_embeddings.weight")) is not None:
            hidden = op("Add", hidden, op("Gather", kinds, op("Min", types, [len(kinds) - 1])))
        if (projection := weights.get("embeddings.embed_proj.weight")) is not None:
            hidden = op("MatMul", hidden, projection.T)
        return self._norm("embeddings.LayerNorm", op("Unsqueeze", hidden, [0]))

    def _attend(self, name: str, hidden: str, distances: _Distances | None) -> str:
        suffix = "_proj" if distances else ""
        parts = [self._dense(f"{name}.{part}{suffix}") for part in ("query", "key", "value")]
        weights, biases = zip(*parts, strict=True)
        projected = self.graph.linear(name, hidden, np.hstack(weights), np.hstack(biases))
        query, key, value = self.graph.ops("Split", 3, projected, axis=2, num_outputs=3)
        scale = float((len(biases[0]) // self.heads * (3 if distances else 1)) ** -0.5)
        extra = []
        if distances:
            to_query, to_key = ((distances.table @ weights[part] + biases[part]) * scale for part in (0, 1))
            content_to_position = self._position_scores(query, to_key, distances.used, distances.by_query)
            position_to_content = self._position_scores(key, to_query, distances.used, distances.by_key)
            bias = self.op("Add", content_to_position, self.op("Transpose", position_to_content, perm=[0, 1, 3, 2]))
            extra = ["", "", bias]
        attributes = {"num_heads": self.heads, "scale": scale, "domain": RUNTIME_DOMAIN}
        return self.op("MultiHeadAttention", query, key, value, *extra, **attributes)

    def _distances(self, length: str) -> _Distances:
        op, config = self.op, self.config
        table = self.weights["encoder.rel_embeddings.weight"]
        if "encoder.LayerNorm.weight" in self.weights:
            table = table - table.mean(1, keepdims=True)
            table /= np.sqrt(table.var(1, keepdims=True) + config["layer_norm_eps"])
            table = table * self.weights["encoder.LayerNorm.weight"] + self.weights["encoder.LayerNorm.bias"]
        reach = config["max_relative_positions"]
        reach = reach if reach > 0 else config["max_position_embeddings"]
        by_distance = _table_rows(np.arange(1 - self.longest, self.longest), config["position_buckets"], reach)
        places = op("Slice", np.arange(self.longest), [0], length)
        distance_TT = op("Sub", op("Unsqueeze", op("Add", places, [self.longest - 1]), [1]), places)
        rows_TT = op("Gather", by_distance, distance_TT)
        first, last = (op("Reshape", op(kind, rows_TT), [1]) for kind in ("ReduceMin", "ReduceMax"))
        rows_TT = op("Sub", rows_TT, first)
        by_query, by_key = (op("Expand", rows, [1, self.heads, 1, 1]) for rows in (rows_TT, op("Transpose", rows_TT)))
        return _Distances(table, (first, op("Add", last, [1])), by_query, by_key)

    def _position_scores(self, content: str, table: np.ndarray, used: tuple[str, str], rows: str) -> str:
        content_1HTD = self.op("Transpose", self.op("Reshape", content, [1, 0, self.heads, -1]), perm=[0, 2, 1, 3])
        table_HDR = self.op("Slice", table.T.reshape(self.heads, -1, len(table)), *used, [2])
        return self.op("GatherElements", self.op("MatMul", content_1HTD, table_HDR), rows, axis=3)

    def _convolve(self, embedded: str) -> str:
        weight, bias = self.weights["encoder.conv.conv.weight"], self.weights["encoder.conv.conv.bias"]
        options = {"pads": [(weight.shape[2] - 1) // 2] * 2, "group": self.config.get("conv_groups", 1)}
        mixed_1CT = self.op("Conv", self.op("Transpose", embedded, perm=[0, 2, 1]), weight, bias, **options)
        mixed = self.op("Transpose", mixed_1CT, perm=[0, 2, 1])
        return self.op(ACTIVATIONS[self.config.get("conv_act", "tanh")], mixed)

    def _dense(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self.weights[f"{name}.weight"].T, self.weights[f"{name}.bias"]

    def _linear(self, name: str, value: str, activated: bool = False) -> str:
        return self.graph.linear(name, value, *self._dense(name), activated)

    def _add_norm(self, block: str, update: str, residual: str, activated: bool) -> str:
        update = self._linear(f"{block}.dense", update, activated)
        return self._norm(f"{block}.LayerNorm", self.op("Add", update, residual))

    def _norm(self, name: str, value: str) -> str:
        gain, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return self.op("LayerNormalization", value, gain, bias, epsilon=self.config["layer_norm_eps"])


def _table_rows(distances: np.ndarray, buckets: int, reach: int) -> np.ndarray:
    """DeBERTa's buckets: one for each near distance, and widening by a constant factor from there to `reach`."""
    near = buckets // 2
    far = np.maximum(np.abs(distances), near)
    widening = np.ceil(np.log(far / near) / np.log((reach - 1) / near) * (near - 1)).astype(np.int64) + near
    bucket = np.where(np.abs(distances) <= near, distances, np.sign(distances) * widening)
    return np.clip(bucket + buckets, 0, 2 * buckets - 1)
