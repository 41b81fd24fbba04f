"""An epoch as the encoder reads it: shuffled, augmented, cut into windows and kept within the token budget."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from notescore_core.config.settings import Mlm, Train
from notescore_core.model.tokens import NoteTokenizer
from notescore_core.model.windows import Window, windows
from notescore_core.training.augmentation import Augmenter
from notescore_core.training.examples import Example, Text
from notescore_core.training.phases import Phase


@dataclass(frozen=True, eq=False)
class MaskedRow:
    ids: np.ndarray
    types: np.ndarray
    positions: np.ndarray  # the hidden tokens' places in `ids`
    answers: np.ndarray  # what stood there

    @property
    def count(self) -> int:
        return len(self.positions)


@dataclass(frozen=True, eq=False)
class SpanRow:
    ids: np.ndarray
    types: np.ndarray
    own: slice  # the tokens that `targets` describes
    outputs: np.ndarray  # int[F]: the head's outputs that it describes
    targets: np.ndarray  # float[tokens, F]; NaN is unknown
    unplaced: np.ndarray  # outputs that should fire somewhere among these tokens
    count: int


Row = TypeVar("Row", MaskedRow, SpanRow)


class MaskedRows:
    def __init__(self, phase: Phase, fit: Mlm, tokenizer: NoteTokenizer, max_tokens: int) -> None:
        self.phase, self.fit, self.tokenizer, self.max_tokens = phase, fit, tokenizer, max_tokens

    def __call__(self, rng: np.random.Generator) -> list[MaskedRow]:
        return _epoch(lambda: self._one_pass(rng), self.phase.allowance)

    def _one_pass(self, rng: np.random.Generator) -> Iterator[MaskedRow]:
        for index in rng.permutation(len(self.phase.notes)):
            for window in windows(self.tokenizer, self.phase.notes[index].ids, self.max_tokens):
                yield self._hide(window, rng)

    def _hide(self, window: Window, rng: np.random.Generator) -> MaskedRow:
        """As in BERT, a tenth of the chosen tokens become random ones and a tenth stay as they are."""
        places = np.arange(window.own.start, window.own.stop)
        positions = np.sort(rng.choice(places, max(1, round(self.fit.mask * len(places))), replace=False))
        ids, answers, fate = window.ids.copy(), window.ids[positions], rng.random(len(positions))
        random = rng.integers(self.tokenizer.vocab_size, size=len(positions))
        ids[positions] = np.select([fate < 0.8, fate < 0.9], [self.tokenizer.mask_id, random], answers)
        return MaskedRow(ids, window.types, positions, answers)


class SpanRows:
    def __init__(self, phase: Phase, fit: Train, tokenizer: NoteTokenizer, max_tokens: int) -> None:
        self.phase, self.fit, self.tokenizer, self.max_tokens = phase, fit, tokenizer, max_tokens
        self.wordings = [tokenizer.encode(feature.wording) for feature in phase.features]
        self.examples = [example for example, _ in phase.shown]
        self.repeats = np.array([repeats for _, repeats in phase.shown])
        self.augment = Augmenter(phase, fit, tokenizer)

    def __call__(self, rng: np.random.Generator) -> list[SpanRow]:
        rows = _epoch(lambda: self._one_pass(rng), self.phase.allowance)
        return [rows[index] for index in rng.permutation(len(rows))]  # parts a note's windows and pairs

    def _one_pass(self, rng: np.random.Generator) -> Iterator[SpanRow]:
        times = (self.repeats + rng.random(len(self.repeats))).astype(int)  # 1.3 is twice in three epochs of ten
        for index in rng.permutation(np.repeat(np.arange(len(times)), times)):
            example = self.examples[index]
            text = self.augment(example, rng)
            if self.phase.head == "checklist":
                yield from self._rows(text, example.features, example.features[list(example.unplaced)])
            else:
                yield from self._pairs(text, example, rng)

    def _pairs(self, text: Text, example: Example, rng: np.random.Generator) -> Iterator[SpanRow]:
        augmented = Example(example.note, example.features, text.targets, example.unplaced)
        absent = rng.permutation(np.flatnonzero(augmented.known & ~augmented.present))[: self.fit.most_absent]
        for column in [*np.flatnonzero(augmented.present), *absent]:
            pair, output = Text(text.ids, text.targets[:, [column]]), np.zeros(1, int)
            unplaced = output if column in example.unplaced else output[:0]
            yield from self._rows(pair, output, unplaced, self.wordings[example.features[column]])

    def _rows(
        self, text: Text, outputs: np.ndarray, unplaced: np.ndarray, wording: np.ndarray | None = None
    ) -> Iterator[SpanRow]:
        laid_out = windows(self.tokenizer, text.ids, self.max_tokens, wording)
        if len(laid_out) > 1:
            unplaced = unplaced[:0]  # nobody knows which window holds them
        for window in laid_out:
            targets = text.targets[window.own_start : window.own_stop]
            if count := int((~np.isnan(targets)).sum()) + len(unplaced) * len(targets):
                yield SpanRow(window.ids, window.types, window.own, outputs, targets, unplaced, count)


def _epoch(one_pass: Callable[[], Iterator[Row]], allowance: int | None) -> list[Row]:
    """One pass, or as much of one or several as the allowance pays for."""
    if allowance is None:
        return list(one_pass())
    rows: list[Row] = []
    while True:
        before = len(rows)
        for row in one_pass():
            allowance -= len(row.ids)
            if allowance < 0 and rows:
                return rows
            rows.append(row)
        if len(rows) == before:
            return rows
