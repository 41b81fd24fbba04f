"""A training step (forward, backward, clipping, AdamW) beside the peers, on the same sequences and with dropout."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import BertConfig

from benchmarks import contenders
from benchmarks.contenders import DEVICE, ON_GPU, OURS, Contender, Pass
from benchmarks.results import Result
from benchmarks.shapes import deberta_config
from benchmarks.table import as_markdown
from notescore_core.model.device import autocast
from notescore_core.model.packed import attention
from notescore_core.model.packed.operations import Operations

STEPS, BATCH_SIZE = (8, 32) if ON_GPU else (2, 8)
MINILM = BertConfig(hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536)
SHUFFLED = "transformers, shuffled"  # each batch padded to its longest sequence, as its Trainer does by default


def run() -> list[Result]:
    if ON_GPU:
        large = _compare("v3-large", deberta_config("v3-large"), _attention_candidates())
        return large + _compare("MiniLM-L6", MINILM, {})
    return _compare("v3-xsmall", deberta_config("v3-xsmall"), {})


def _attention_candidates() -> dict[str, Contender]:
    compiled = partial(attention.attend_grouped, attend_group=torch.compile(attention.attend_padded, dynamic=True))
    return {
        "notescore, PyTorch attention": partial(contenders.ours, operations=Operations()),
        "notescore, compiled PyTorch attention": partial(contenders.ours, operations=Operations(attend=compiled)),
    } | contenders.other_tilings(Operations())


def _compare(shape: str, config: Any, candidates: dict[str, Contender]) -> list[Result]:
    peers = contenders.peers(config)
    everyone: dict[str, Contender] = {OURS: contenders.ours, SHUFFLED: contenders.stock, **peers, **candidates}
    measures = {name: partial(measure, config, each, shuffled=name == SHUFFLED) for name, each in everyone.items()}
    figures = dict(contenders.measure_each(measures))

    results = []
    for name, (rate, memory) in figures.items():
        remarks = [f"{memory / 2**30:.2f} GiB {'at its peak' if ON_GPU else 'kept for the backward pass'}"]
        remarks += [f"ours is {figures[OURS][0] / rate:.2f}x"] * (name != OURS)
        work = f"Training step, {shape} shape, {BATCH_SIZE} notes"
        results.append(Result(work, name, rate, "tokens/s", "; ".join(remarks)))
    return results


def measure(config: Any, contender: Contender, shuffled: bool) -> tuple[float, int]:
    """Tokens a second, not counting padding, and bytes of memory."""
    transformer = contenders.random_transformer(config).train()
    batches = contenders.note_batches(STEPS, BATCH_SIZE, shuffled)
    passes = contender(transformer, batches)
    optimizer = torch.optim.AdamW(transformer.parameters(), lr=1e-5, fused=True)

    def step(forward: Pass) -> None:
        with autocast(DEVICE):
            loss = forward()[..., 0].float().square().mean()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(transformer.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    rate = sum(len(batch.ids) for batch in batches) / contenders.seconds([partial(step, each) for each in passes])
    return rate, torch.cuda.max_memory_allocated() if ON_GPU else _kept_for_backward(passes[-1])


def _kept_for_backward(forward: Pass) -> int:
    storages = {}

    def note(tensor: Tensor) -> None:
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda nothing: nothing):
        forward()
    return sum(storage.nbytes() for storage in storages.values())


if __name__ == "__main__":
    print(as_markdown(run()))
