import numpy as np
import onnx_ir as ir
import pytest
import torch

from notescore_core.model.onnx.editing import save
from notescore_core.model.onnx.int8 import InputRange, quantize
from notescore_core.model.onnx.session import open_session

WIDER, NARROWER = 256, 64  # outputs, of a layer with 128 inputs


def one_layer(values, weight, gelu):
    """A graph that looks up rows of `values`, and passes them through the layer and a head that changes nothing."""
    ids = ir.val("ids", ir.DataType.INT64, [len(values)])
    table, weight, head = (
        ir.val(name, const_value=ir.tensor(array.astype(np.float32)))
        for name, array in {"table": values, "weight": weight, "head": np.eye(weight.shape[1])}.items()
    )
    tape, inner, out = (
        ir.tape.Tape(),
        ir.val("inner", ir.DataType.FLOAT, values.shape),
        ir.val("out", ir.DataType.FLOAT),
    )
    tape.op("Gelu" if gelu else "Identity", [tape.op("Gather", [table, ids])], output=inner)
    tape.op("MatMul", [tape.op("MatMul", [inner, weight]), head], output=out)
    graph = ir.Graph([ids], [out], nodes=tape.nodes, initializers=[table, weight, head], opset_imports={"": 23})
    return ir.Model(graph, ir_version=10)


@pytest.fixture
def relative_error(tmp_path):
    def relative_error(values, weight, gelu=False):
        """Of the int8 layer, leaving out the first token."""
        inner = (torch.nn.functional.gelu(torch.tensor(values)).numpy() if gelu else values).astype(np.float32)
        ranges = {"inner": InputRange(inner.mean(axis=0), np.abs(inner).max(axis=0))}
        graph = quantize(save(one_layer(values, weight, gelu), tmp_path), ranges, tmp_path / "int8")
        assert "MatMulIntegerToFloat" in {node.op_type for node in ir.load(graph).graph}
        (out,) = open_session(graph).run(None, {"ids": np.arange(len(values))})
        exact = inner @ weight
        return np.linalg.norm((out - exact)[1:]) / np.linalg.norm(exact[1:])

    return relative_error


@pytest.mark.parametrize("gelu", [True, False])
def test_one_loud_token_does_not_drown_the_others(relative_error, gelu):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(50, 128))
    values[0] *= 100
    assert relative_error(values, rng.normal(size=(128, NARROWER)), gelu) < 0.03


def test_one_loud_channel_does_not_drown_the_others(relative_error):
    rng = np.random.default_rng(0)
    values, weight = rng.normal(size=(50, 128)), rng.normal(size=(128, WIDER))
    values[:, 0] *= 100
    weight[0] /= 100
    assert relative_error(values, weight) < 0.03


@pytest.mark.parametrize("outputs", [WIDER, NARROWER])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_inputs_and_weights_do_not_overflow(relative_error, sign, outputs):
    assert relative_error(np.ones((4, 127)), np.full((127, outputs), sign)) < 0.03
