"""Makes new notes out of the marked ones. Every change moves the targets along with the tokens."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from notescore_core.config.settings import Train
from notescore_core.model.tokens import NoteTokenizer
from notescore_core.statements.near_misses import whole_wordings
from notescore_core.training.examples import Example, Text
from notescore_core.training.made_up import MadeUp
from notescore_core.training.phases import Phase

SPLICED_NOTES = 3
SENTENCE_TOKENS = 10  # about as many as a made-up sentence has
POSSIBLE = 0.2  # a soft pseudo label above this keeps its sentence
TOKENS_A_TYPO = 60
WORDING_SHARE = 0.2  # of the phrases swapped in, at least


class Augmenter:
    """Draws its material from the phase's own notes, and mixes only those of one case."""

    def __init__(self, phase: Phase, fit: Train, tokenizer: NoteTokenizer) -> None:
        self.fit = fit
        self.wordings = wordings = [
            [ids for ids in map(tokenizer.encode, whole_wordings(feature)) if len(ids)] for feature in phase.features
        ]
        self.mask_id = tokenizer.mask_id
        self.made_up = MadeUp(phase.features, phase.examples, tokenizer) if fit.near_misses else None
        # What stands around a relative's finding says whose it is, so no other item's phrase may take its place.
        self.anchored = np.zeros(len(wordings), bool)
        if self.made_up:
            self.anchored[:] = [item.expectation.about_others for item in self.made_up.items]
        self.cases: dict[str, list[Example]] = defaultdict(list)  # each note as often as an epoch shows it
        self.phrases: list[list[Text]] = [[] for _ in wordings]
        for example, repeats in phase.shown:
            self.cases[example.note.case] += [example] * round(repeats)
        for example in phase.examples if fit.swap else ():  # swapping in pseudo labels would multiply their mistakes
            for sentence in sentences(example):
                for phrase in (_part(sentence, run) for run in _phrases(sentence)):
                    for feature in example.features[(phrase.targets >= 0.5).any(axis=0)]:
                        self.phrases[feature].append(phrase)
        # By the root of its count, a rare item comes up more often than it does in the notes.
        self.chances = np.sqrt([len(marked) + bool(own) for marked, own in zip(self.phrases, wordings, strict=True)])

    def __call__(self, example: Example, rng: np.random.Generator) -> Text:
        parts = [Text(example.note.ids, example.targets)]
        if not example.unplaced:  # any cut might remove the words that such a mark stands for
            parts = [self._swap(sentence, example.features, rng) for sentence in self._recombine(example, rng)]
        parts = [self._masked(part, rng) for part in parts]
        if self.made_up:
            parts = [_with_typo(part, self.made_up.typos, rng) for part in parts]
            count = rng.poisson(self.fit.near_misses * sum(len(part.ids) for part in parts) / SENTENCE_TOKENS)
            for sentence in self.made_up(example, count, rng):
                parts.insert(rng.integers(len(parts) + 1), sentence)
        return _join(parts)

    def _masked(self, text: Text, rng: np.random.Generator) -> Text:
        # A hidden word inside a span would teach the model to give credit for the words around it.
        hidden = (rng.random(len(text.ids)) < self.fit.mask) & ~(text.targets >= 0.5).any(axis=1)
        return Text(np.where(hidden, self.mask_id, text.ids), text.targets)

    def _recombine(self, example: Example, rng: np.random.Generator) -> list[Text]:
        """A stretch of this note, then one each of some others, so that a sentence counts wherever it stands."""
        if rng.random() >= self.fit.splice:
            return self._thinned(example, rng)
        case, spliced = self.cases[example.note.case], []
        for source in example, *(case[index] for index in rng.integers(len(case), size=SPLICED_NOTES - 1)):
            parts = self._thinned(source, rng)
            spliced += (parts * 2)[rng.integers(len(parts)) :][: 1 + len(parts) // SPLICED_NOTES]
        return spliced

    def _thinned(self, example: Example, rng: np.random.Generator) -> list[Text]:
        """Fewer of the sentences that hold no span."""
        parts = sentences(example)
        kept = [part for part in parts if (part.targets > POSSIBLE).any() or rng.random() >= self.fit.skip_empty]
        return kept or parts[:1]

    def _swap(self, sentence: Text, features: np.ndarray, rng: np.random.Generator) -> Text:
        """Replaces marked phrases with ones for any marked item, so that the words count and not their place."""
        parts, done = [], 0
        for run in _phrases(sentence) if self.fit.swap else ():
            unknown = np.isnan(sentence.targets[run.start])
            chances = self.chances[features] * ~unknown
            anchored = self.anchored[features] @ (sentence.targets[run] >= 0.5).any(axis=0)
            if rng.random() < self.fit.swap and chances.any() and not anchored:
                ids, targets = self._phrase(features, rng.choice(len(features), p=chances / chances.sum()), rng)
                parts += [_part(sentence, slice(done, run.start)), Text(ids, np.where(unknown, np.nan, targets))]
                done = run.stop
        return _join([*parts, _part(sentence, slice(done, None))])

    def _phrase(self, features: np.ndarray, column: int, rng: np.random.Generator) -> Text:
        """A phrase that was marked for this item, or one of the rubric's own."""
        marked, wordings = self.phrases[features[column]], self.wordings[features[column]]
        if not wordings or rng.random() >= max(WORDING_SHARE, 1 / (1 + len(marked))):
            return marked[rng.integers(len(marked))]
        ids = wordings[int(rng.integers(len(wordings)))]
        return Text(ids, np.tile(np.arange(len(features)) == column, (len(ids), 1)).astype(np.float16))


def sentences(example: Example) -> list[Text]:
    """Never cut inside a span."""
    note, whole = example.note, Text(example.note.ids, example.targets)
    marked = example.targets >= 0.5
    cuts = np.flatnonzero(np.diff(note.sentences) * ~(marked[:-1] & marked[1:]).any(axis=1)) + 1
    return [_part(whole, slice(*ends)) for ends in pairwise([0, *cuts.tolist(), len(note.ids)])]


def _with_typo(text: Text, typos: Sequence[np.ndarray], rng: np.random.Generator) -> Text:
    """Now and then, a mistyped ordinary word takes the place of a token outside the spans."""
    place = rng.integers(max(len(text.ids), TOKENS_A_TYPO))
    if not typos or place >= len(text.ids) or (text.targets[place] > POSSIBLE).any():
        return text
    ids = typos[int(rng.integers(len(typos)))]
    typo = Text(ids, np.tile(text.targets[place], (len(ids), 1)))
    return _join([_part(text, slice(place)), typo, _part(text, slice(place + 1, None))])


def _phrases(sentence: Text) -> list[slice]:
    """The marked stretches that stand alone. In "no cough or fever", "no" and "fever" mean nothing apart."""
    marked = sentence.targets >= 0.5
    edges = np.flatnonzero(np.diff(marked.any(axis=1), prepend=False, append=False))
    runs = [slice(start, stop) for start, stop in edges.reshape(-1, 2)]
    features = [marked[run].any(axis=0) for run in runs]
    in_pieces = np.sum(features, axis=0) > 1
    return [run for run, own in zip(runs, features, strict=True) if not (own & in_pieces).any()]


def _part(text: Text, tokens: slice) -> Text:
    return Text(text.ids[tokens], text.targets[tokens])


def _join(parts: Sequence[Text]) -> Text:
    return Text(np.concatenate([part.ids for part in parts]), np.concatenate([part.targets for part in parts]))
