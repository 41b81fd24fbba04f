import numpy as np
import pytest

from notescore_core.model.onnx.ops import Graph, InputRange
from notescore_core.scoring.onnx_runtime import open_session


def relative_error(values, weight, activated):
    """Of an int8 linear layer, leaving out the first token."""
    values, weight = values.astype(np.float32), weight.astype(np.float32)
    graph = Graph({"layer": InputRange(values.mean(axis=0), np.abs(values).max(axis=0))})
    bias = np.zeros(weight.shape[1], np.float32)
    graph.output("out", graph.linear("layer", graph.value(values), weight, bias, activated))
    (out,) = open_session(graph.to_bytes()).run(None, {})
    exact = values @ weight
    return np.linalg.norm((out - exact)[1:]) / np.linalg.norm(exact[1:])


def test_one_loud_token_does_not_drown_the_others():
    rng = np.random.default_rng(0)
    values = np.maximum(rng.normal(size=(50, 128)), 0)
    values[0] *= 100
    assert relative_error(values, rng.normal(size=(128, 64)), activated=True) < 0.03


def test_one_loud_channel_does_not_drown_the_others():
    rng = np.random.default_rng(0)
    values, weight = rng.normal(size=(50, 128)), rng.normal(size=(128, 64))
    values[:, 0] *= 100
    weight[0] /= 100
    assert relative_error(values, weight, activated=False) < 0.03


@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_inputs_and_weights_do_not_overflow(sign):
    assert relative_error(np.ones((4, 127)), np.full((127, 16), sign), activated=True) < 0.03
