"""What the rewrites of an exported graph have in common."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import ClearMetadataAndDocStringPass, LiftConstantsToInitializersPass, RemoveUnusedNodesPass

from notescore_core.model.onnx.session import ONNX_FILE, ONNX_WEIGHTS


class Insertion:
    """Adds operators to a graph just before one of its nodes."""

    def __init__(self, before: ir.Node | None) -> None:
        assert before is not None and before.graph is not None
        self._before, self._graph = before, before.graph

    def __call__(self, kind: str, *inputs: Any, **attributes: Any) -> ir.Value:
        """An input is a value of the graph, None for one left out, an array, or a list of integers."""
        return self.several(kind, 1, *inputs, **attributes)[0]

    def several(self, kind: str, outputs: int, *inputs: Any, domain: str = "", **attributes: Any) -> list[ir.Value]:
        values = [each if each is None or isinstance(each, ir.Value) else self.constant(each) for each in inputs]
        node = ir.node(kind, values, attributes, domain=domain, num_outputs=outputs)
        self._graph.insert_before(self._before, node)
        return list(node.outputs)

    def constant(self, array: Any) -> ir.Value:
        value = self("Constant", value=ir.tensor(np.asarray(array)))
        value.const_value = ir.convenience.get_const_tensor(value)
        return value


def operand(node: ir.Node, place: int = 0) -> ir.Value:
    """An input that this kind of node can't do without."""
    value = node.inputs[place]
    assert value is not None
    return value


def made_by(value: ir.Value | None, kind: str, **attributes: Any) -> ir.Node | None:
    """The node that makes `value`, if it is of this kind and has these attributes."""
    node = value.producer() if value else None
    return node if node and _is(node, kind, attributes) else None


def used_by(value: ir.Value, kind: str, **attributes: Any) -> ir.Node | None:
    """The same for the one node that reads `value`."""
    users = value.consumers()
    return users[0] if len(users) == 1 and _is(users[0], kind, attributes) else None


def _is(node: ir.Node, kind: str, attributes: dict[str, Any]) -> bool:
    found: dict[str, Any] = {name: attribute.value for name, attribute in node.attributes.items()}
    return node.op_type == kind and all(np.array_equal(found.get(name, ()), each) for name, each in attributes.items())


def constant(value: ir.Value | None) -> np.ndarray | None:
    return value.const_value.numpy() if value and value.const_value is not None else None


def replace(old: ir.Value, new: ir.Value) -> None:
    new.shape, new.type = old.shape, old.type
    old.replace_all_uses_with(new)


def save(model: ir.Model, folder: Path) -> Path:
    """The weights go into a file of their own, which is written and read a tensor at a time and has no size limit."""
    RemoveUnusedNodesPass()(model)
    LiftConstantsToInitializersPass(size_limit=0)(model)
    ClearMetadataAndDocStringPass()(model)  # the exporter's stack traces name this machine's folders
    for value in model.graph.initializers.values():
        if isinstance(tensor := value.const_value, ir.Tensor):  # numpy writes a transposed array a number at a time
            value.const_value = ir.LazyTensor(partial(_in_order, tensor), tensor.dtype, tensor.shape, name=tensor.name)
    folder.mkdir(exist_ok=True)
    ir.save(model, folder / ONNX_FILE, external_data=ONNX_WEIGHTS)
    return folder / ONNX_FILE


def _in_order(tensor: ir.Tensor) -> ir.Tensor:
    return ir.Tensor(np.asarray(tensor.numpy(), order="C"))
