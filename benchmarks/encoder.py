"""Encoder inference beside transformers and disentangled-flash, and beside its matrix products alone."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks import contenders
from benchmarks.contenders import DEVICE, FIXED_WIDTH, ON_GPU, OURS, Contender, Pass
from benchmarks.results import Result
from benchmarks.shapes import deberta_config
from benchmarks.table import as_markdown
from notescore_core.model.device import inference_dtype
from notescore_core.model.packed import Packed
from notescore_core.model.packed.operations import Operations

SHAPE, BATCHES, BATCH_SIZE = ("v3-large", 16, 128) if ON_GPU else ("v3-xsmall", 3, 8)
PADDED = f"transformers, padded to {FIXED_WIDTH}"
PRODUCTS = "the layers' matrix products alone"


def run() -> list[Result]:
    config = deberta_config(SHAPE)
    peers = contenders.peers(config)
    everyone: dict[str, Contender] = {
        OURS: contenders.ours,
        **peers,
        PADDED: partial(contenders.stock, width=FIXED_WIDTH),
        PRODUCTS: products,
    }
    if ON_GPU:
        everyone |= _variants()
    rates = dict(contenders.measure_each({name: partial(rate, config, each) for name, each in everyone.items()}))

    remarks = {name: f"ours is {rates[OURS] / figure:.2f}x" for name, figure in rates.items() if name != OURS}
    remarks[PRODUCTS] = f"ours reaches {rates[OURS] / rates[PRODUCTS]:.0%}"
    remarks[PADDED] += f"; sorting alone gives {rates['transformers, sorted'] / rates[PADDED]:.2f}x"
    remarks[max(peers.keys() & rates.keys(), key=rates.__getitem__)] += " the fastest peer"
    work = f"Encoder inference, {SHAPE} shape, {'fp16' if ON_GPU else 'fp32 in PyTorch'}"
    return [Result(work, name, figure, "sequences/s", remarks.get(name, "")) for name, figure in rates.items()]


def _variants() -> dict[str, Contender]:
    from notescore_core.model.packed.kernels.pointwise import add_norm, dense_gelu

    plain: dict[str, Contender] = {"notescore, PyTorch path": partial(contenders.ours, operations=Operations())}
    return plain | contenders.other_tilings(Operations(add_norm=add_norm, expand=dense_gelu))


def rate(config: Any, contender: Contender, dtype: torch.dtype | None = None) -> float:
    """Sequences a second."""
    transformer = (
        contenders.random_transformer(config).eval().requires_grad_(False).to(dtype or inference_dtype(DEVICE))
    )
    passes = contender(transformer, contenders.note_batches(BATCHES, BATCH_SIZE))
    with torch.inference_mode():
        return BATCHES * BATCH_SIZE / contenders.seconds(passes)


def products(transformer: Any, batches: list[Packed]) -> list[Pass]:
    """No attention, activation or norm: the limit for any encoder of this shape."""
    width = transformer.config.hidden_size
    random = partial(torch.randn, device=DEVICE, dtype=transformer.dtype)
    qkv_weight, qkv_bias = random(3 * width, width), random(3 * width)

    def multiply(hidden: Tensor) -> Tensor:
        for layer in transformer.encoder.layer:
            functional.linear(hidden, qkv_weight, qkv_bias)
            layer.attention.output.dense(hidden)
            layer.output.dense(layer.intermediate.dense(hidden))
        return hidden

    return [partial(multiply, random(len(batch.ids), width)) for batch in batches]


if __name__ == "__main__":
    print(as_markdown(run()))
