"""Small training jobs on notes of unequal lengths, and ways to compare what they write."""

import re
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from notescore_core.config.hardware import Device, Zero
from notescore_core.config.recipe import Recipe
from notescore_core.exam.identity import Feature
from notescore_core.model.tokens import NoteTokenizer, token_labels
from notescore_core.training.examples import Example
from notescore_core.training.job import Job
from notescore_core.training.phases import adaptation, supervised
from tests.encoders import TEXT

FEATURES = (Feature("1", "pain"), Feature("1", "night"))


def small_job(encoder, folder: Path, head="checklist", zero=None, device=None, **fit) -> Job:
    """Over 20 steps of about five notes each."""
    lines = TEXT.splitlines()
    texts = [" ".join(line.split()[:words]) for line in lines for words in (3, 9, 30)]
    keys = [str(number) for number in range(len(texts))]
    notes = NoteTokenizer.from_encoder(encoder).tokenize(keys, ["1"] * len(texts), texts)
    fit = {"epochs": 5, "batch_tokens": 128, "learning_rate": 1e-3, "train_embeddings": True} | fit
    if head == "mlm":
        phase = adaptation(Recipe(mlm=fit), notes)
    else:
        examples = [Example(note, np.arange(len(FEATURES)), _targets(note)) for note in notes]
        [phase] = supervised(Recipe(train=fit, head=head), FEATURES, examples)
    zero, device = Zero(**zero or {}), Device(**{"precision": "fp32", **(device or {})})
    return Job(phase, encoder, folder / "model", folder / "scratch", 0, 128, zero, device)


def _targets(note):
    spans = ([match.span() for match in re.finditer(feature.text, note.text)] for feature in FEATURES)
    return np.stack([token_labels(note.offsets, found) for found in spans], axis=1).astype(np.float32)


def weights(folder: Path) -> dict[str, np.ndarray]:
    files = sorted(folder.glob("*.safetensors"))
    assert files
    return {f"{path.name}:{name}": array for path in files for name, array in load_file(path).items()}


def largest_difference(first: Path, second: Path) -> float:
    ours, theirs = weights(first), weights(second)
    assert ours.keys() == theirs.keys()
    return max(float(np.abs(ours[name] - theirs[name]).max()) for name in ours)


class Interrupted(BaseException):
    """Stands in for a kill."""


def stop_at(last_step: int):
    def report(step):
        if step.step == last_step:
            raise Interrupted

    return report
