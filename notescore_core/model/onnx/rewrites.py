"""Takes out of an exported graph the work that one unpadded sequence does not need. No rewrite changes a result."""

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import CommonSubexpressionEliminationPass

from notescore_core.model.onnx.editing import Insertion, constant, made_by, operand, replace, used_by
from notescore_core.model.onnx.session import open_session

SWAP_HEADS = [0, 2, 1, 3]  # between [1, tokens, heads, width] and [1, heads, tokens, width]


def streamline(model: ir.Model, longest: int) -> None:
    for value, array in _worked_out(model).items():  # such as DeBERTa's projections of its positions
        replace(value, Insertion(value.producer()).constant(array))
    _drop_idle_masks(model.graph, _worked_out(model, longest))
    for node in list(model.graph):
        if node.op_type == "Attention":
            _attend_without_transposing(node)
        elif node.op_type == "GatherElements":
            _multiply_picked_columns(node)
    CommonSubexpressionEliminationPass()(model)


def _worked_out(model: ir.Model, length: int | None = None) -> dict[ir.Value, np.ndarray]:
    """The last values that can be worked out from the weights alone, or from those and the sequence's length."""
    graph = model.graph
    unknown = set(graph.inputs)
    known: dict[ir.Value, None] = {}
    for node in graph:
        if unknown.intersection(node.inputs) and not (length and node.op_type == "Shape"):
            unknown.update(node.outputs)
            made = (each for each in node.inputs if each and each.const_value is None and each not in unknown)
            known |= dict.fromkeys(made)
    if not known:
        return {}
    part = ir.Model(ir.convenience.extract(graph, graph.inputs, list(known)), ir_version=model.ir_version)
    tokens = {each.name: np.zeros(length or 1, np.int64) for each in graph.inputs}
    return dict(zip(known, open_session(ir.to_proto(part).SerializeToString()).run(None, tokens), strict=True))


def _drop_idle_masks(graph: ir.Graph, masks: dict[ir.Value, np.ndarray]) -> None:
    """A mask that hides nothing even in the longest sequence is for padding. A sliding window's stays."""
    hides_nothing = {value for value, mask in masks.items() if not mask.any()}  # as a sum's term, or as a condition
    allows_all = {value for value, mask in masks.items() if (mask.all() if mask.dtype == bool else not mask.any())}
    for node in graph:
        if node.op_type == "Attention" and allows_all.intersection(node.inputs[3:4]):
            node.replace_input_with(3, None)
        elif node.op_type in ("Add", "Where"):
            mask, kept = (operand(node, place) for place in ((1, 0) if node.op_type == "Add" else (0, 2)))
            if mask in hides_nothing and kept.shape is not None and kept.shape == node.outputs[0].shape:
                replace(node.outputs[0], kept)


def _attend_without_transposing(attention: ir.Node) -> None:
    """The operator can read the heads side by side, as the linear layers write them."""
    swaps = [made_by(each, "Transpose", perm=SWAP_HEADS) for each in attention.inputs[:3]]
    sources = [operand(split) for swap in swaps if swap and (split := made_by(operand(swap), "Reshape"))]
    swap_back, by_heads = used_by(attention.outputs[0], "Transpose", perm=SWAP_HEADS), attention.outputs[0].shape
    join = swap_back and used_by(swap_back.outputs[0], "Reshape")
    if len(sources) == 3 and join and by_heads and all(each.shape == join.outputs[0].shape for each in sources):
        options = {**attention.attributes, "q_num_heads": by_heads[1], "kv_num_heads": by_heads[1]}
        replace(join.outputs[0], Insertion(attention)("Attention", *sources, *attention.inputs[3:], **options))


def _multiply_picked_columns(gather: ir.Node) -> None:
    """Relative attention multiplies the tokens by a table of all distances, and picks those that the sequence has."""
    product, picked = made_by(gather.inputs[0], "MatMul"), gather.outputs[0]
    table = constant(product.inputs[1]) if product else None
    if not product or table is None or gather.attributes.get_int("axis") != -1:
        return
    turned = used_by(picked, "Transpose")
    division = used_by(turned.outputs[0] if turned else picked, "Div")
    if division and (divisor := constant(division.inputs[1])) is not None and divisor.size == 1:
        table = table / divisor.item()
        replace(division.outputs[0], operand(division))
    op, picks = Insertion(gather), gather.inputs[1]
    for_one_head = repeated.inputs[0] if (repeated := made_by(picks, "Expand")) else picks
    first, last = (op("Reshape", op(kind, for_one_head), [1]) for kind in ("ReduceMin", "ReduceMax"))
    columns = op("Slice", table, first, op("Add", last, [1]), [-1])
    replace(picked, op("GatherElements", op("MatMul", product.inputs[0], columns), op("Sub", picks, first), axis=-1))
