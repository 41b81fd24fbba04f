"""Makes new notes out of the labelled ones. Every change moves the targets along with the tokens."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from notescore_core.training.examples import Example
from notescore_core.training.settings import Train

SENTENCE_END = re.compile(r"[.!?]\s|[\r\n]")
POSSIBLE = 0.2  # a soft label above this keeps its sentence


class Text(NamedTuple):
    ids: np.ndarray  # int[L]
    targets: np.ndarray  # float[L, F]


class Augmenter:
    """Draws its material from `examples` alone, and mixes only notes of one case."""

    def __init__(
        self, fit: Train, examples: Sequence[Example], wordings: Sequence[Sequence[np.ndarray]], mask_id: int
    ) -> None:
        self.fit = fit
        self.wordings = wordings
        self.mask_id = mask_id
        self.cases: dict[str, list[Example]] = defaultdict(list)
        self.phrases: dict[int, list[Text]] = defaultdict(list)
        for example in examples:
            self.cases[example.note.case].append(example)
            for column in np.flatnonzero(example.present) if fit.swap else ():
                self.phrases[example.features[column]] += [
                    Text(example.note.ids[run], example.targets[run])
                    for run in _runs(example.targets[:, column] >= 0.5)
                ]

    def __call__(self, example: Example, rng: np.random.Generator) -> Text:
        text = Text(example.note.ids, example.targets)
        if not example.unplaced:  # any cut might remove the words that such a label stands for
            text = self._swap(self._recombine(example, rng), example, rng)
        return Text(np.where(rng.random(len(text.ids)) < self.fit.mask, self.mask_id, text.ids), text.targets)

    def _recombine(self, example: Example, rng: np.random.Generator) -> Text:
        """The start of this note and the end of another, with fewer of the sentences that hold no span."""
        parts = sentences(example)
        if len(parts) > 1 and rng.random() < self.fit.splice:
            case = self.cases[example.note.case]
            other, cut = sentences(case[rng.integers(len(case))]), rng.integers(1, len(parts))
            parts = parts[:cut] + other[round(cut / len(parts) * len(other)) :]
        kept = [part for part in parts if (part.targets > POSSIBLE).any() or rng.random() >= self.fit.skip_empty]
        return _join(kept or parts[:1])

    def _swap(self, text: Text, example: Example, rng: np.random.Generator) -> Text:
        """Says some of the marked things in other words."""
        parts, done = [], 0
        for run in _runs((text.targets >= 0.5).any(axis=1)):
            if rng.random() < self.fit.swap:
                column = int(np.nansum(text.targets[run], axis=0).argmax())
                phrase = self._phrase(example, column, rng)
                unknown = np.isnan(text.targets[run.start])
                parts += [
                    _part(text, slice(done, run.start)),
                    Text(phrase.ids, np.where(unknown, np.nan, phrase.targets)),
                ]
                done = run.stop
        return _join([*parts, _part(text, slice(done, None))])

    def _phrase(self, example: Example, column: int, rng: np.random.Generator) -> Text:
        """A phrase that was marked for this feature, or one of the rubric's own."""
        marked, wordings = self.phrases[example.features[column]], self.wordings[example.features[column]]
        choice = rng.integers(len(marked) + len(wordings))
        if choice < len(marked):
            return marked[choice]
        ids = wordings[choice - len(marked)]
        return Text(ids, np.tile(np.arange(len(example.features)) == column, (len(ids), 1)).astype(np.float16))


def sentences(example: Example) -> list[Text]:
    """Cut after full stops and at line breaks, but never inside a span."""
    note, whole = example.note, Text(example.note.ids, example.targets)
    cuts = np.searchsorted(note.offsets[:, 0], [match.end() for match in SENTENCE_END.finditer(note.text)])
    marked = example.targets >= 0.5
    inner = {cut for cut in cuts.tolist() if 0 < cut < len(note.ids) and not (marked[cut - 1] & marked[cut]).any()}
    return [_part(whole, slice(*ends)) for ends in pairwise([0, *sorted(inner), len(note.ids)])]


def _runs(marked: np.ndarray) -> list[slice]:
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False))
    return [slice(start, stop) for start, stop in edges.reshape(-1, 2)]


def _part(text: Text, tokens: slice) -> Text:
    return Text(text.ids[tokens], text.targets[tokens])


def _join(parts: Sequence[Text]) -> Text:
    return Text(np.concatenate([part.ids for part in parts]), np.concatenate([part.targets for part in parts]))
