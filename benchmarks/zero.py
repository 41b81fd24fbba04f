"""Training deberta-v2-xxlarge's shape under ZeRO beside stock transformers, on one GPU. On a CPU, a tiny shape."""

import os
import string
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModel

from benchmarks import contenders, made_up
from benchmarks.contenders import DEVICE, ON_GPU, Pass
from benchmarks.results import Result
from benchmarks.table import as_markdown
from notescore_core.config.cards import GIB
from notescore_core.config.hardware import Device, Zero
from notescore_core.config.recipe import Recipe
from notescore_core.config.settings import Train
from notescore_core.exam.identity import Feature
from notescore_core.model.device import autocast
from notescore_core.model.tokens import NoteTokenizer
from notescore_core.training.examples import Example
from notescore_core.training.job import Job, Step
from notescore_core.training.loop import GPU_STEPS_PER_SYNC, train
from notescore_core.training.phases import supervised

SHAPE = "v2-xxlarge" if ON_GPU else "tiny"
NOTES_PER_STEP, STOCK_NOTES_PER_PASS = (32, 8) if ON_GPU else (4, 2)  # stock's activations take 2 GiB a note
FIRST_TIMED, LAST_TIMED = GPU_STEPS_PER_SYNC, 2 * GPU_STEPS_PER_SYNC  # the loop waits for the GPU at these steps
FEATURES = [Feature("0", letter) for letter in string.ascii_lowercase[:14]]
SMALL_CARD = 22.5 * GIB  # what PyTorch may take of 24 GiB, beside CUDA's and NCCL's own needs


class Timed(BaseException):
    """Ends a job before it saves 6 GB."""


def run() -> list[Result]:
    fast = Zero(stage=2), Device(pass_tokens=8192)
    small = Zero(stage=2, offload=True), Device(pass_tokens=4096, activation_checkpointing=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _alone(_write_encoder, folder)
        stock = _alone(_stock, folder)
        ours = _alone(_ours, folder, *fast)
        capped = _alone(_ours, folder, *small, SMALL_CARD)

    def row(system: str, figures: tuple[float, int]) -> Result:
        rate, memory = figures
        remark = f"{memory / GIB:.1f} GiB at its peak; {rate / stock[0]:.2f}x stock"
        work = f"Training, {SHAPE} shape, {NOTES_PER_STEP} notes a step"
        return Result(work, system, rate, "notes/s", remark if ON_GPU else "only shows that the benchmark runs")

    return [
        row(f"transformers, passes of {STOCK_NOTES_PER_PASS} notes", stock),
        row("notescore, ZeRO stage 2", ours),
        row("notescore, ZeRO stage 2, offload, activation checkpointing, within 24 GiB", capped),
    ]


def _alone(function: Callable[..., Any], *arguments: Any) -> Any:
    """DeepSpeed never gives its memory back, so each measurement has a process of its own."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def _write_encoder(folder: Path) -> None:
    width, layers = (1536, 48) if ON_GPU else (64, 2)
    made_up.write_encoder(made_up.shaped_config(width, layers, conv_kernel_size=3, conv_act="gelu"), folder / "encoder")


def _stock(folder: Path) -> tuple[float, int]:
    """Notes a second, and bytes of GPU memory. It has bf16 autocast, fused AdamW and length-sorted passes."""
    transformer = AutoModel.from_pretrained(folder / "encoder", dtype=torch.float32).to(DEVICE).train()
    head = torch.nn.Linear(transformer.config.hidden_size, len(FEATURES), device=DEVICE)
    parameters = [*transformer.parameters(), *head.parameters()]
    optimizer = torch.optim.AdamW(parameters, lr=1e-5, fused=True)
    steps, each = 3, NOTES_PER_STEP // STOCK_NOTES_PER_PASS
    passes = contenders.stock(transformer, contenders.note_batches(steps * each, STOCK_NOTES_PER_PASS))

    def step(forwards: list[Pass]) -> None:
        for forward in forwards:
            with autocast(DEVICE):
                logits = head(forward()).float()
            torch.nn.functional.binary_cross_entropy_with_logits(logits, torch.zeros_like(logits)).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        optimizer.zero_grad()

    seconds = contenders.seconds([partial(step, passes[first::steps]) for first in range(steps)])
    return steps * NOTES_PER_STEP / seconds, _peak_memory()


def _ours(folder: Path, zero: Zero, device: Device, most_memory: float | None = None) -> tuple[float, int]:
    """The product's own loop as one rank. Like stock, it has dropout, trains every weight and reads a note once."""
    if ON_GPU and most_memory:
        total = torch.cuda.get_device_properties(DEVICE).total_memory
        torch.cuda.set_per_process_memory_fraction(min(most_memory / total, 1.0))
    os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE="1", GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    backend, store = "nccl" if ON_GPU else "gloo", torch.distributed.HashStore()
    torch.distributed.init_process_group(backend, store=store, rank=0, world_size=1)

    batches = contenders.note_batches(LAST_TIMED + 2, NOTES_PER_STEP, shuffled=True)
    sequences = [ids for batch in batches for ids in np.split(batch.ids, batch.starts[1:])]
    texts = [" ".join(f"w{number}" for number in ids[2:]) for ids in sequences]  # two places are for special tokens
    notes = NoteTokenizer.from_encoder(folder / "encoder").tokenize(texts, ["0"] * len(texts), texts)
    examples = [Example(note, np.arange(len(FEATURES)), np.zeros((len(note.ids), len(FEATURES)))) for note in notes]
    note_tokens = float(np.mean([len(ids) for ids in sequences]))
    plain = made_up.plain_training()
    fit = Train.model_validate(plain | {"epochs": 1, "batch_tokens": round(NOTES_PER_STEP * note_tokens)})
    [phase] = supervised(Recipe(train=fit), FEATURES, examples)
    reports: list[tuple[float, int]] = []

    def report(step: Step) -> None:
        reports.append((time.perf_counter(), step.tokens))
        if step.step == LAST_TIMED:
            raise Timed

    with suppress(Timed):
        train(Job(phase, folder / "encoder", folder / "out", folder / "scratch", 0, 512, zero, device), report)
    torch.distributed.destroy_process_group()
    tokens = sum(tokens for _, tokens in reports[FIRST_TIMED:])
    return tokens / note_tokens / (reports[-1][0] - reports[FIRST_TIMED - 1][0]), _peak_memory()


def _peak_memory() -> int:
    return torch.cuda.max_memory_reserved() if ON_GPU else 0


if __name__ == "__main__":
    print(as_markdown(run()))
