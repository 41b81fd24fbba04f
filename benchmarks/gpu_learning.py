"""A short training through the product's own loop, scored on other notes by the product's own runtime."""

import tempfile
from pathlib import Path

import numpy as np
import torch

from benchmarks import made_up
from benchmarks.contenders import DEVICE, NOTE_TOKENS, ON_GPU
from benchmarks.shapes import deberta_config
from notescore_core.config.cards import GIB
from notescore_core.config.gpu_memory import training_bytes
from notescore_core.config.recipe import Recipe
from notescore_core.config.settings import Train
from notescore_core.exam.identity import Feature
from notescore_core.model.device import has_bfloat16
from notescore_core.model.tokens import NoteTokenizer
from notescore_core.model.windows import windows
from notescore_core.scoring.torch_runtime import TorchRuntime
from notescore_core.training.examples import Example
from notescore_core.training.job import Job, Step
from notescore_core.training.loop import train
from notescore_core.training.phases import supervised

WORDS = 30
ITEMS = [Feature("0", f"w{number}") for number in range(4)]  # each is expressed by its own word
TRAINED, TESTED = (240, 50) if ON_GPU else (60, 10)  # notes
FIT = {"epochs": 1, "batch_tokens": 2 * NOTE_TOKENS, "learning_rate": 1e-4, "head_learning_rate": 2e-2}
LEAST_F1 = 0.9


def train_and_score() -> float:
    """Token F1."""
    with tempfile.TemporaryDirectory() as scratch:
        start, out = Path(scratch) / "encoder", Path(scratch) / "model"
        made_up.write_encoder(deberta_config("v3-xsmall") if ON_GPU else made_up.tiny_config(), start)
        tokenizer = NoteTokenizer.from_encoder(start)
        examples = _examples(tokenizer)
        recipe = Recipe(encoder=str(start), train=Train.model_validate(made_up.plain_training() | FIT))
        [phase] = supervised(recipe, ITEMS, examples[:TRAINED])
        steps: list[Step] = []
        train(Job(phase, start, out, Path(scratch) / "scratch", 0, recipe.max_tokens), steps.append)
        print(f"{len(steps)} steps took the loss from {steps[0].loss:.3g} to {steps[-1].loss:.3g}")
        if ON_GPU:
            expected = training_bytes(recipe, recipe.train, recipe.device, has_bfloat16(DEVICE))
            print(f"Memory: {torch.cuda.max_memory_allocated() / GIB:.2f} GiB; {expected / GIB:.2f} was computed")
        f1 = _token_f1(TorchRuntime(out), tokenizer, examples[TRAINED:])
    print(f"Token F1 on {TESTED} other notes: {f1:.3f}")
    return f1


def _examples(tokenizer: NoteTokenizer) -> list[Example]:
    rng = np.random.default_rng(0)
    drawn = [
        rng.integers(WORDS, size=rng.integers(NOTE_TOKENS - 60, NOTE_TOKENS + 60)) for _ in range(TRAINED + TESTED)
    ]
    texts, items = [" ".join(f"w{word}" for word in words) for words in drawn], np.arange(len(ITEMS))
    notes = tokenizer.tokenize(texts, ["0"] * len(texts), texts)
    return [
        Example(note, items, (words[:, None] == items).astype(np.float32))
        for note, words in zip(notes, drawn, strict=True)
    ]


def _token_f1(runtime: TorchRuntime, tokenizer: NoteTokenizer, examples: list[Example]) -> float:
    runtime.move_to(str(DEVICE))
    whole_notes = [windows(tokenizer, example.note.ids, 512)[0] for example in examples]
    hits = runtime.read(whole_notes, [example.features for example in examples], floor=0.5)
    right = [
        examples[note].targets[token, item]
        for note, item, token, probability in zip(*hits, strict=True)
        if probability >= 0.5
    ]
    return float(2 * sum(right) / (len(right) + sum(example.targets.sum() for example in examples)))
