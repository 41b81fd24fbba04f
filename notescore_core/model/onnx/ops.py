"""A small builder of ONNX graphs, and the int8 form of a linear layer."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

RUNTIME_DOMAIN = "com.microsoft"  # ONNX Runtime's own fused operators
OPSETS = {"": 20, RUNTIME_DOMAIN: 1}
IR_VERSION = 10


class InputRange(NamedTuple):
    """What a linear layer's input looks like on real notes, channel by channel."""

    mean: np.ndarray
    largest: np.ndarray


class Graph:
    def __init__(self, int8: Mapping[str, InputRange]) -> None:
        """The linear layers named in `int8` are quantized."""
        self.int8 = int8
        self.linear_inputs: dict[str, str] = {}
        opsets = [helper.make_opsetid(*opset) for opset in OPSETS.items()]
        self._model = onnx.ModelProto(ir_version=IR_VERSION, opset_import=opsets, producer_name="notescore")
        self._graph = self._model.graph
        self._graph.name = "notescore"

    def input(self, name: str) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, TensorProto.INT64, ["tokens"]))
        return name

    def output(self, name: str, value: str) -> None:
        self._graph.node.append(helper.make_node("Identity", [value], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """An input is another operator's output, "" for one left out, an array, or a list of integers."""
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def ops(self, kind: str, outputs: int, *inputs: Any, **attributes: Any) -> list[str]:
        names = [f"{kind}_{len(self._graph.node)}_{output}" for output in range(outputs)]
        self._graph.node.append(helper.make_node(kind, [self.value(each) for each in inputs], names, **attributes))
        return names

    def value(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        name = f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def linear(self, name: str, value: str, weight_IO: np.ndarray, bias: np.ndarray, activated: bool = False) -> str:
        """`activated` says that `value` comes from an activation function.

        ONNX Runtime gives all of an input one 8-bit scale, which its few largest values would use up. After an
        activation those belong to a few tokens, and elsewhere to a few channels, so that is what gets evened out.
        """
        self.linear_inputs[name] = value
        if name not in self.int8:
            return self.op("Add", self.op("MatMul", value, weight_IO), bias)
        seen = self.int8[name]
        shrink = np.sqrt(np.maximum(np.abs(weight_IO).max(axis=1), 1e-6) / np.maximum(seen.largest, 0.1))
        shrink_I1 = np.float32(1) if activated else shrink[:, None]
        steps, step = _quantize(weight_IO / shrink_I1)
        bias = bias - seen.mean @ (steps * step * shrink_I1 - weight_IO)  # what rounding adds on average
        multiply = partial(self.op, "DynamicQuantizeMatMul", domain=RUNTIME_DOMAIN)
        if not activated:
            return multiply(self.op("Mul", value, shrink), steps, step, "", bias)
        size = self.op("Max", self.op("ReduceMax", value, [-1]), np.float32(0.5))
        return self.op("Add", self.op("Mul", multiply(self.op("Div", value, size), steps, step), size), bias)

    def to_bytes(self) -> bytes:
        return self._model.SerializeToString()


def _quantize(weight_IO: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whole steps and each output's step size. CPUs without VNNI add the products of two neighbouring inputs in
    16 bits, which can't overflow while two neighbouring weights come to at most 128 steps."""
    sizes = np.pad(np.abs(weight_IO), [(0, len(weight_IO) % 2), (0, 0)])
    step = np.maximum((sizes[0::2] + sizes[1::2]).max(axis=0), 1e-12) / np.float32(127)
    return np.rint(weight_IO / step).astype(np.int8), step
