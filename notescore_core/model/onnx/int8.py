"""The int8 form of an exported graph's linear layers, whatever the encoder."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from notescore_core.model.onnx.editing import Insertion, constant, made_by, operand, replace, save, used_by
from notescore_core.model.onnx.session import feed, open_session
from notescore_core.model.windows import Window

RUNTIME_DOMAIN = "com.microsoft"  # ONNX Runtime's own operators
GELU_LOWEST = -0.17
GELU_ZERO = 24  # of the 255 steps, those below zero


class InputRange(NamedTuple):
    """What a linear layer's input looks like on real notes, channel by channel."""

    mean: np.ndarray
    largest: np.ndarray


Ranges = dict[str, InputRange]  # by the input's name in the graph, from the first layer to the last


def input_ranges(graph: Path, windows: Iterable[Window]) -> Ranges:
    model = ir.load(graph)
    inputs = list(_linear_layers(model.graph))
    model.graph.outputs.extend(inputs)
    probe = graph.with_stem("probe")  # beside the weights, which it shares
    ir.save(model, probe)
    session, names, seen = open_session(probe), [str(each.name) for each in inputs], []
    probe.unlink()
    for window in windows:
        by_input = (each.reshape(-1, each.shape[-1]) for each in session.run(names, feed(window)))
        seen.append([(values.mean(axis=0), np.abs(values).max(axis=0)) for values in by_input])
    by_layer = map(np.array, zip(*seen, strict=True))  # [window, statistic, channel]
    return {
        name: InputRange(statistics[:, 0].mean(axis=0), statistics[:, 1].max(axis=0))
        for name, statistics in zip(names, by_layer, strict=True)
    }


def quantize(graph: Path, ranges: Mapping[str, InputRange], out: Path) -> Path:
    """Writes into the folder `out` the graph with int8 in the layers whose inputs are in `ranges`.

    ONNX Runtime gives all of an input one 8-bit scale, which its few largest values would use up. In the wide half of
    a feed-forward block those belong to a few tokens, and elsewhere to a few channels, so that is what gets evened out.
    """
    model = ir.load(graph)
    model.opset_imports[RUNTIME_DOMAIN] = 1
    for value, products in _linear_layers(model.graph).items():
        if seen := ranges.get(str(value.name)):
            inputs, outputs = _weight(products[0]).shape
            by_token = inputs > outputs and value.shape is not None and list(value.shape[:-2]) in ([], [1])
            (_even_tokens if by_token else _even_channels)(products, seen)
    _halve_words(model.graph)
    return save(model, out)


def _linear_layers(graph: ir.Graph) -> dict[ir.Value, list[ir.Node]]:
    """The encoder's products with a weight matrix, by their input. The last one is the head's, which stays exact."""
    layers: dict[ir.Value, list[ir.Node]] = {}
    for node in graph:
        if node.op_type == "MatMul" and (weight := operand(node, 1).const_value) is not None and len(weight.shape) == 2:
            layers.setdefault(operand(node), []).append(node)
    layers.popitem()
    return layers


def _even_channels(products: list[ir.Node], seen: InputRange) -> None:
    op, value = Insertion(products[0]), operand(products[0])
    heaviest = np.max([np.abs(_weight(product)).max(axis=1) for product in products], axis=0)
    shrink = np.sqrt(np.maximum(heaviest, 1e-6) / np.maximum(seen.largest, 0.1))
    steps, step, zero = op.several("DynamicQuantizeLinear", 3, op("Mul", value, shrink))
    for product in products:
        output, weight_steps, weight_step, bias = _rounded(product, shrink, seen.mean)
        inputs = steps, weight_steps, step, weight_step, zero, None, bias
        replace(output, Insertion(product)("MatMulIntegerToFloat", *inputs, domain=RUNTIME_DOMAIN))


def _even_tokens(products: list[ir.Node], seen: InputRange) -> None:
    op, value = Insertion(products[0]), operand(products[0])
    if made_by(value, "Gelu"):
        zero, sizes, least = GELU_ZERO, value, -GELU_LOWEST / GELU_ZERO
    else:
        zero, sizes, least = 128, op("Abs", value), 1e-6
    step_T1 = op("Max", op("Div", op("ReduceMax", sizes, [-1]), np.float32(255 - zero)), np.float32(least))
    step_T = op("Reshape", step_T1, [-1])
    steps = op("QuantizeLinear", value, step_T, op("Expand", np.uint8(zero), op("Shape", step_T)), axis=-2)
    for product in products:
        op = Insertion(product)
        output, weight_steps, weight_step, bias = _rounded(product, np.ones(1, np.float32), seen.mean)
        inputs = steps, weight_steps, np.float32(1), weight_step, np.uint8(zero)
        replace(output, op("Add", op("Mul", op("MatMulIntegerToFloat", *inputs, domain=RUNTIME_DOMAIN), step_T1), bias))


def _rounded(
    product: ir.Node, shrink: np.ndarray, mean: np.ndarray
) -> tuple[ir.Value, np.ndarray, np.ndarray, np.ndarray]:
    """The layer's output in the graph, its weights in whole steps, each output's step, and a bias that takes back
    what the rounding adds on average."""
    weight_IO, output, bias = _weight(product), product.outputs[0], np.zeros(1, np.float32)
    if (add := used_by(output, "Add")) and (own := constant(add.inputs[1])) is not None and own.ndim == 1:
        output, bias = add.outputs[0], own
    scaled_IO = weight_IO / shrink[:, None]
    # CPUs without VNNI add the products of two neighbouring inputs in 16 bits, which can't overflow while two
    # neighbouring weights come to at most 128 steps.
    sizes = np.pad(np.abs(scaled_IO), [(0, len(scaled_IO) % 2), (0, 0)])
    step = np.maximum((sizes[0::2] + sizes[1::2]).max(axis=0), 1e-12) / np.float32(127)
    steps = np.rint(scaled_IO / step)
    return output, steps.astype(np.int8), step, bias - ((mean * shrink) @ steps * step - mean @ weight_IO)


def _weight(product: ir.Node) -> np.ndarray:
    return np.asarray(operand(product, 1).const_value)


def _halve_words(graph: ir.Graph) -> None:
    """The table of words, which is the largest, makes up most of the file."""
    tables = {
        node: table for node in graph if node.op_type == "Gather" and (table := constant(node.inputs[0])) is not None
    }
    lookup = max(tables, key=lambda node: tables[node].size)
    op = Insertion(lookup)
    rows = op("Gather", tables[lookup].astype(np.float16), lookup.inputs[1])
    replace(lookup.outputs[0], op("Cast", rows, to=ir.DataType.FLOAT))
