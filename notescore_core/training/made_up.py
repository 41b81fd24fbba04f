"""Near misses and their right twins, as sentences to train on."""

import random
import re
from collections.abc import Iterator, Sequence

import numpy as np

from notescore_core.exam.identity import Feature
from notescore_core.model.tokens import NoteTokenizer, token_labels
from notescore_core.statements.expectation import Evidence, expectations
from notescore_core.statements.near_misses import Item, Statement, marked_phrases
from notescore_core.statements.rewording import LONG_WORD, mistyped
from notescore_core.training.examples import Example, Text

RIGHT_SHARE = 0.42  # the note's own sentences are nearly all right already
ENDINGS = (".", ".", ".", ".", ";", "")  # a line break has no token
MOST_TYPOS = 4000


class MadeUp:
    """Draws its phrases from the true marks of a phase's own notes, so that no held-out note has a say."""

    def __init__(self, features: Sequence[Feature], examples: Sequence[Example], tokenizer: NoteTokenizer) -> None:
        marks = [mark for example in examples for mark in _evidence(example, features)]
        expected, phrases = expectations(features, marks), marked_phrases(marks)
        self.items = [Item(each, expected[each.key], phrases.get(each.key, []), "training") for each in features]
        self._tokenizer = tokenizer
        self._related = _related(features, examples)
        # Right twins are mistyped now and then. If nothing else were, any odd spelling would earn an item.
        chance, words = random.Random(0), sorted({word for each in examples for word in _ordinary_words(each)})
        typos = [f" {mistyped(word, chance)}" for word in chance.choices(words, k=MOST_TYPOS)] if words else []
        self.typos = [tokens.ids for tokens in tokenizer.tokenize(typos, typos, typos)]

    def __call__(self, example: Example, count: int, rng: np.random.Generator) -> list[Text]:
        """Up to `count` sentences, on the items that are known for this note."""
        chance, known = random.Random(int(rng.integers(2**62))), example.known
        known[list(example.unplaced)] = False  # a right twin would stand in for the words that nobody marked
        drawn = []
        for column in rng.choice(np.flatnonzero(known), count) if known.any() else ():
            item = self.items[example.features[column]]
            if statement := item.right(chance) if chance.random() < RIGHT_SHARE else item.wrong(chance):
                drawn.append((column, statement))
        texts = [f" {statement.text}{chance.choice(ENDINGS)}" for _, statement in drawn]
        tokenized = self._tokenizer.tokenize(texts, texts, texts)
        related = self._related[np.ix_(example.features, example.features)]
        return [
            Text(tokens.ids, _targets(statement, tokens.offsets - 1, column, known, related[column]))  # less the space
            for (column, statement), tokens in zip(drawn, tokenized, strict=True)
        ]


def _targets(
    statement: Statement, offsets: np.ndarray, column: int, known: np.ndarray, related: np.ndarray
) -> np.ndarray:
    """The statement is about one item. What earns that may earn a `related` one, and any other finding any item."""
    targets = np.zeros((len(offsets), len(known)), np.float16)
    targets[token_labels(offsets, statement.findings)] = np.nan
    earning = token_labels(offsets, statement.earning)
    targets[np.ix_(earning, ~related)] = 0
    targets[:, ~known] = np.nan
    targets[:, column] = earning
    return targets


def _related(features: Sequence[Feature], examples: Sequence[Example]) -> np.ndarray:
    """bool[items, items]: whether two share a word of their wordings, or were ever marked on the same word."""
    words = [set(re.findall(r"\w{3,}", " ".join(feature.alternatives).lower())) for feature in features]
    related = np.array([[bool(one & other) for other in words] for one in words])
    for example in examples:
        marked = example.targets >= 0.5
        related[np.ix_(example.features, example.features)] |= marked.T @ marked
    return related


def _ordinary_words(example: Example) -> Iterator[str]:
    """Those that no mark stands for, if most of the note's items have been marked."""
    if example.unplaced or example.known.mean() <= 0.5:
        return iter(())
    plain = np.zeros(len(example.note.text), bool)
    for start, end in example.note.offsets[~(example.targets > 0).any(axis=1)]:
        plain[start:end] = True
    return (word[0] for word in LONG_WORD.finditer(example.note.text) if plain[slice(*word.span())].all())


def _evidence(example: Example, features: Sequence[Feature]) -> Iterator[Evidence]:
    note = example.note
    for feature, marked in zip(example.features, (example.targets >= 0.5).T, strict=True):
        edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)
        if spans := [(int(note.offsets[first, 0]), int(note.offsets[stop - 1, 1])) for first, stop in edges]:
            yield Evidence(note.text, features[feature].key, spans)
