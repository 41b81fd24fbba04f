"""One case's phrases as arrays, and how like a text or a word each of them is."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from rapidfuzz.distance import OSA
from rapidfuzz.process import cdist
from scipy import sparse

from notescore_core.exam.identity import Feature
from notescore_core.scoring.live.embeddings import Embeddings, wordings
from notescore_core.scoring.live.phrases import content
from notescore_core.statements.context import AFFIRMED, DENIED, OPENS_DENIED

UNRELATED = 0.3  # the cosine of two words that have nothing to do with each other
MISTYPED = 0.75  # of a word's letters are left as they were
STEM = 4  # letters, from which the start of a word may stand for it


class Likeness(NamedTuple):
    """Of each of some phrases to each of some others."""

    meaning: np.ndarray
    words: np.ndarray
    agree: np.ndarray  # less than 1 where only one is denied, or conflicts with the item

    def kernel(self) -> np.ndarray:
        return np.asarray((0.6 * np.exp(4 * (self.meaning - 1)) + 0.4 * self.words) * self.agree)


class Cohort:
    """Shapes: N notes, P phrases in the order of the notes, T distinct texts, V words, D the encoder's width."""

    def __init__(self, notes: pl.DataFrame, features: Sequence[Feature], embeddings: Embeddings) -> None:
        notes = notes.unique("note_key").sort("note_key")  # keys are digests, so the first notes are a random few
        self.note_keys: list[str] = notes["note_key"].to_list()
        self.notes: list[str] = notes["pn_history"].to_list()
        self.places = {key: place for place, key in enumerate(self.note_keys)}
        keys = notes.select("note_key").with_row_index("note")
        table = keys.join(embeddings.phrases, on="note_key", maintain_order="left_right")
        self.note_P = table["note"].to_numpy().astype(np.intp)
        self.first_N = np.searchsorted(self.note_P, np.arange(notes.height + 1))  # and the end of the last
        self.span_P2 = table.select("start", "end").to_numpy()
        self.sentence_P2 = table.select("sentence_start", "sentence_end").to_numpy()
        self.sentence_P = _runs(table, "sentence_start")

        worded = [text for feature in features for text in wordings(feature)]
        self.texts = sorted({*table["text"].unique(), *worded})
        self.rows = {text: row for row, text in enumerate(self.texts)}
        self.text_P = _codes(table["text"], self.texts)
        self.vectors_TD = embeddings[self.texts]
        kinds = table["traits"].unique().sort().to_list()
        self.traits, self.traits_P = [set(kind.split("\n")) for kind in kinds], _codes(table["traits"], kinds)
        self._denied_P = self.by_traits(_denied).astype(np.float32)

        words_of = [content(text) or [text] for text in self.texts]
        self.words = sorted({word for words in words_of for word in words})
        self.columns = {word: column for column, word in enumerate(self.words)}
        columns = np.array([self.columns[word] for words in words_of for word in words])
        ends = np.cumsum([0, *map(len, words_of)])
        self.words_TV = sparse.csr_array((np.ones(len(columns), np.float32), columns, ends))
        self.in_note_NV = (members(self.note_P, notes.height) @ self.words_TV[self.text_P] > 0).astype(np.float32)
        self.rarity_V = np.log((len(self.text_P) + 100) / (self.in_note_NV.sum(axis=0) + 5)).astype(np.float32)
        weighted_TV = self.words_TV.multiply(self.rarity_V)
        self._bags_TV = weighted_TV.multiply(weighted_TV.power(2).sum(axis=1)[:, None] ** -0.5).tocsr()
        self._word_vectors_VD = embeddings[self.words]
        self._spellings = np.array(self.words, np.dtypes.StringDType())
        self._like: dict[int, np.ndarray] = {}

    def phrases_of(self, note: int) -> np.ndarray:
        return np.arange(self.first_N[note], self.first_N[note + 1])

    def by_traits(self, value: Callable[[set[str]], float]) -> np.ndarray:
        """A value for each phrase, worked out once for those with the same traits."""
        values = np.array([value(traits) for traits in self.traits])
        return values.astype(np.int8 if values.dtype.kind == "i" else np.float32)[self.traits_P]

    def compare(self, these: np.ndarray, those: np.ndarray, conflict_P: np.ndarray) -> "Likeness":
        (rows, places), columns = np.unique(self.text_P[these], return_inverse=True), self.text_P[those]
        bags = self._bags_TV[columns]
        used = np.unique(bags.indices)
        _, first, kind = np.unique(2 * conflict_P[these] + self._denied_P[these], True, True)  # there are few kinds
        agree = 1 - 0.7 * np.abs(self._denied_P[these[first], None] - self._denied_P[those])
        agree[conflict_P[these[first], None] != conflict_P[those]] *= 0.6
        meaning = self.vectors_TD[rows] @ self.vectors_TD[columns].T
        words = self._bags_TV[rows][:, used] @ bags[:, used].T.toarray()
        return Likeness(meaning[places], words[places], agree[kind])

    def words_of(self, text: int) -> np.ndarray:
        return self.words_TV.indices[self.words_TV.indptr[text] : self.words_TV.indptr[text + 1]]

    def has(self, words: np.ndarray, texts: np.ndarray) -> np.ndarray:
        """[texts, words]: from 0 to 1, how nearly each text has each word, in meaning or in spelling."""
        texts, places = np.unique(texts, return_inverse=True)
        own = self.words_TV[texts]
        like_VW = np.stack([self._like_word(word) for word in words.tolist()], axis=1)
        return np.maximum.reduceat(like_VW[own.indices], own.indptr[:-1])[places]

    def _like_word(self, column: int) -> np.ndarray:
        if column not in self._like:
            word, others = self.words[column], self._spellings
            like_V = ((self._word_vectors_VD @ self._word_vectors_VD[column] - UNRELATED) / (1 - UNRELATED)).clip(0)
            if word[0].isdigit():
                like_V = (others == word).astype(np.float32)
            elif len(word) >= STEM:
                spelled = cdist([word], self.words, scorer=OSA.normalized_similarity, score_cutoff=MISTYPED)[0]
                stems = np.strings.startswith(others, word) | np.strings.startswith(word, others)
                stems &= np.strings.str_len(others) >= STEM
                like_V = np.maximum(like_V, np.maximum(spelled * np.strings.startswith(others, word[0]), stems * 0.8))
            self._like[column] = like_V.astype(np.float32)
        return self._like[column]


def members(group_of: np.ndarray, groups: int) -> sparse.csr_array:
    """[groups, members]: a product with it sums each group's rows."""
    count = len(group_of)
    return sparse.csr_array((np.ones(count, np.float32), (group_of, np.arange(count))), shape=(groups, count))


def _denied(traits: set[str]) -> float:
    return 1.0 if traits & {DENIED, OPENS_DENIED} else 0.0 if AFFIRMED in traits else 0.6


def _runs(table: pl.DataFrame, column: str) -> np.ndarray:
    return table.select(pl.struct("note", column).rle_id()).to_series().to_numpy().astype(np.intp)


def _codes(values: pl.Series, distinct: list[str]) -> np.ndarray:
    return values.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.intp)
