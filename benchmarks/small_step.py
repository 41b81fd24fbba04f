"""The `small` recipe's own training step on a CPU, beside stock transformers on the same rows in the same precision."""

import tempfile
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForTokenClassification

from benchmarks.contenders import OURS, seconds
from benchmarks.results import Result
from benchmarks.table import as_markdown
from notescore_core.config.cpu import cpu_has_bfloat16
from notescore_core.config.shape import encoder_shape
from notescore_core.demo.writer import write_demo_exam
from notescore_core.exam.reader import read_exam
from notescore_core.lineage.examples import labelled_examples
from notescore_core.model.packed.products import dense
from notescore_core.model.token_table import tokenize_notes
from notescore_core.model.tokens import NoteTokenizer
from notescore_core.training import loop, phases
from notescore_core.training.batching import cut_steps
from notescore_core.training.checkpoints import Position
from notescore_core.training.engines import engine_for
from notescore_core.training.job import Job
from notescore_core.training.objectives import objective_for
from notescore_core.training.rows import SpanRow
from notescore_pipeline.recipe_files import resolve_recipe

STEPS, ROUNDS = 10, 3
PRODUCTS = "the matrix products alone"
Steps = list[Callable[[], object]]


def run() -> list[Result]:
    job = _job()
    objective = objective_for(job.phase, job.start, job.max_tokens)
    engine, batches = engine_for(job, objective), list(islice(loop.batches(job, objective, Position()), 2, 2 + STEPS))
    rows = sorted((row for batch in batches for row in batch.rows), key=lambda row: len(row.ids))
    tokens = sum(len(row.ids) for row in rows)
    systems: dict[str, Steps] = {
        OURS: [partial(loop.take_step, job, objective, engine, batch) for batch in batches],
        "transformers, sorted": _stock(job, rows, compiled=False),
        "transformers, sorted, compiled": _stock(job, rows, compiled=True),
        PRODUCTS: _products(job, tokens),
    }
    times = np.median([[seconds(steps) for steps in systems.values()] for _ in range(ROUNDS)], axis=0)
    work = f"Training step of `small`, {'bfloat16' if cpu_has_bfloat16() else 'float32'}"
    return [
        Result(work, name, tokens / time, "tokens/s", f"ours is {time / times[0]:.2f}x" * (name != OURS))
        for name, time in zip(systems, times, strict=True)
    ]


def _job() -> Job:
    recipe = resolve_recipe(None, "small")
    with tempfile.TemporaryDirectory() as folder:
        write_demo_exam(Path(folder), labelled=150, unlabelled=0)
        exam = read_exam(Path(folder))
    notes = tokenize_notes(NoteTokenizer.from_encoder(recipe.encoder), exam.notes)
    (phase,) = phases.supervised(recipe, exam.features, labelled_examples(notes, exam.labels, exam.features))
    return Job(phase, recipe.encoder, Path(), Path(), recipe.seed, recipe.max_tokens)


def _stock(job: Job, rows: list[SpanRow], compiled: bool) -> Steps:
    """Like ours, it has no dropout and leaves the word embeddings alone. Unlike ours, it averages no weights."""
    settings = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0, "num_labels": len(job.phase.features)}
    model = AutoModelForTokenClassification.from_pretrained(job.start, **settings).train()
    model.get_input_embeddings().requires_grad_(False)
    for layer in model.base_model.encoder.layer if compiled else ():
        layer.compile(dynamic=True)
    optimizer = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad], lr=1e-5, fused=True)

    def step(ids: Tensor) -> None:
        with torch.autocast("cpu", torch.bfloat16, enabled=cpu_has_bfloat16()):
            logits = model(input_ids=ids, attention_mask=ids > 0).logits.float()
        functional.binary_cross_entropy_with_logits(logits, torch.zeros_like(logits)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    cuts = cut_steps([len(row.ids) for row in rows], job.phase.fit.batch_tokens)
    return [partial(step, pad_sequence([torch.tensor(rows[row].ids) for row in cut], True)) for cut in cuts]


def _products(job: Job, tokens: int) -> Steps:
    """As much arithmetic as the layers' weights take, as one product whose operands stay in the cache."""
    shape, dtype = encoder_shape(job.start), torch.bfloat16 if cpu_has_bfloat16() else torch.float32
    layer = torch.nn.Linear(shape.width, 4 * shape.width, dtype=dtype).requires_grad_(False)
    hidden = torch.randn(job.phase.fit.batch_tokens, shape.width, dtype=dtype)
    return [partial(dense, hidden, layer)] * round(
        3 * tokens * shape.layer_weights / len(hidden) / layer.weight.numel()
    )


if __name__ == "__main__":
    print(as_markdown(run()))
