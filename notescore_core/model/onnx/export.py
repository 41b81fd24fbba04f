"""A saved span model as an ONNX graph of one sequence: `ids` and `types` in, `logits` [tokens, outputs] out."""

import gc
import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path

import numpy as np
import onnx_ir as ir
import torch
from onnxscript.optimizer import optimize
from torch import Tensor, nn

from notescore_core.errors import NotescoreError, first_line
from notescore_core.model.onnx.editing import save
from notescore_core.model.onnx.rewrites import streamline
from notescore_core.model.onnx.session import open_session
from notescore_core.model.span_model import SpanModel

OPSET = 23  # the first with a fused attention
TRACED_TOKENS, CHECKED_TOKENS = 11, 5
TOLERANCE = 1e-3  # of the logits' size; rounding comes to about a hundredth of that
_traced: dict[tuple[str, int], ir.Model] = {}  # tracing takes seconds, and a run's models share an architecture


class NoOnnxForm(NotescoreError):
    """The exporter can't follow this encoder, which then scores through PyTorch."""


def export_graph(folder: Path, out: Path) -> Path:
    """Writes the float32 graph into the folder `out`, and checks it against PyTorch at lengths that were not traced."""
    model = _OneSequence(SpanModel.load(folder))
    samples = [model.sample(length) for length in (CHECKED_TOKENS, model.longest)]
    with torch.no_grad():
        expected = [model(**sample).numpy() for sample in samples]
    try:
        graph = _write(_graph(model), out)
        del model
        gc.collect()  # ONNX Runtime is about to load the weights again
        session = open_session(graph)
        found = [session.run(None, {name: each.numpy() for name, each in sample.items()})[0] for sample in samples]
    except OSError:
        raise
    except Exception as error:  # the exporter, the optimizer and ONNX Runtime share no base class
        cause = error.__cause__ if isinstance(error.__cause__, Exception) else error
        raise NoOnnxForm(f"The encoder has no ONNX form: {first_line(cause)}.") from error
    for ours, exact in zip(found, expected, strict=True):
        if ours.shape != exact.shape or not np.allclose(ours, exact, atol=TOLERANCE * np.abs(exact).max()):
            raise NoOnnxForm("The encoder has no ONNX form: the exported graph's scores differ from PyTorch's.")
    return graph


class _OneSequence(nn.Module):
    def __init__(self, model: SpanModel) -> None:
        super().__init__()
        self.transformer, self.head, self.longest = model.encoder.transformer, model.head, model.card.max_tokens
        self.eval()

    def forward(self, ids: Tensor, types: Tensor) -> Tensor:
        kinds = getattr(self.transformer.config, "type_vocab_size", 0)
        typed = {"token_type_ids": types[None].clamp(max=kinds - 1)} if kinds > 1 else {}
        return self.head(self.transformer(input_ids=ids[None], **typed).last_hidden_state)[0]

    def sample(self, length: int) -> dict[str, Tensor]:
        ids = np.random.default_rng(0).integers(5, self.transformer.config.vocab_size, length)
        return {"ids": torch.from_numpy(ids), "types": torch.arange(length) * 2 // length}


def _graph(model: _OneSequence) -> ir.Model:
    architecture = model.transformer.config.to_json_string(), model.head.out_features
    with _silently():
        if architecture not in _traced:
            _traced[architecture] = _trace(model)
        graph = _traced[architecture].clone()
        for name, weight in model.named_parameters():
            if name in graph.graph.initializers:
                graph.graph.initializers[name].const_value = ir.tensor(weight.detach().numpy(), name=name)
        optimize(graph)
    streamline(graph, model.longest)
    return graph


def _write(graph: ir.Model, out: Path) -> Path:
    path = save(graph, out)
    for value in graph.graph.initializers.values():
        value.const_value = None  # the optimizer's rules keep the last graph that they saw
    return path


def _trace(model: _OneSequence) -> ir.Model:
    """The graph without its weights."""
    sample = model.sample(TRACED_TOKENS)
    program = torch.onnx.export(
        model,
        kwargs=sample,
        dynamic_shapes={name: {0: "tokens"} for name in sample},
        output_names=["logits"],
        opset_version=OPSET,
        optimize=False,
        verbose=False,
    )
    assert program is not None
    weights = dict(model.named_parameters())
    for name, value in program.model.graph.initializers.items():
        if name in weights:
            value.const_value = None
    return program.model


@contextmanager
def _silently() -> Iterator[None]:
    """The exporter warns of packages that we don't use, and prints the whole graph when it fails."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)
