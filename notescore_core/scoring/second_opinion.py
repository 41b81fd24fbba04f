"""Pseudo labels that know more than the model that they will teach.

A model learns little from its own answers. The live grader errs in other places, so the two decide together whether and
where a note states an item. How much to mark is then settled by how much faculty mark.
Shapes: L tokens, S sentences, F items, K of the live grader's phrases.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from scipy.special import logit

from notescore_core.exam.exam import PAIR
from notescore_core.model.tokens import TokenizedNote, token_labels
from notescore_core.scoring.decoding import FLOOR, SCORES
from notescore_core.scoring.live.grader import LiveGrader, Opinion

FAINTEST = 0.002  # of the model's probabilities that are read: one that it dismisses may be what the grader points to
MODEL_SHARE, LIVE_SHARE, LEAN = 0.55, 0.55, 0.4  # of a find's log-odds. Both miss more than they invent.
PHRASE_SHARE = 0.5  # what a token loses, of the log-odds by which its phrase trails the best
OUTSIDE = -6.0  # by which a token trails if it is in none of the grader's phrases
SHARPNESS = 1.5  # a student should not learn to hedge
BREVITY = 0.93  # a few long marks raise the mean length above what a span is likely to have
SUREST = 9.0  # log-odds
HOPELESS = -3.0  # log-odds below which a pair is plainly absent


class Habits(NamedTuple):
    """How faculty mark: some take every mention or the whole clause, and others one key word."""

    sentences: float  # that a find touches
    tokens: float  # marked in each of those

    @classmethod
    def of(cls, notes: Sequence[TokenizedNote], marks: pl.DataFrame) -> Self:
        spans = marks.filter(pl.col("spans").list.len() > 0).select("note_key", "spans").rows_by_key("note_key")
        finds, sentences, tokens = 1, 1, 3  # stands in where no mark has words
        for note in notes:
            sentence_L = note.sentences
            for marked_L in (token_labels(note.offsets, each) for (each,) in spans.get(note.key, ())):
                finds += bool(marked_L.any())
                sentences += len(set(sentence_L[marked_L]))
                tokens += int(marked_L.sum())
        return cls(sentences / finds, tokens / sentences)


def with_second_opinion(
    scores: pl.DataFrame, notes: Sequence[TokenizedNote], grader: LiveGrader, habits: Habits
) -> pl.DataFrame:
    """SCORES for the same pairs. A token's chance is that of its pair, times that of its being marked there."""
    by_note = scores.partition_by("note_key", as_dict=True)
    parts = [_weighed(note, by_note[note.key,], grader.opinions(note.key)) for note in notes if (note.key,) in by_note]
    if not parts:
        return scores
    odds, best, fit, sentence = pl.col("odds"), pl.col("best"), pl.col("fit"), [*PAIR, "sentence"]
    tokens = pl.concat(parts).with_columns(best=odds.max().over(PAIR))

    mentions = tokens.filter(best > 0).unique(sentence)
    repeats = _cut(mentions.filter(odds < best)["odds"], mentions.n_unique(PAIR) * (habits.sentences - 1))
    tokens = tokens.filter((odds == best) | (odds >= repeats))
    stated = tokens.filter(best > 0)
    edge = min(_cut(stated["fit"], stated.n_unique(sentence) * habits.tokens * BREVITY), SUREST)
    tokens = tokens.with_columns(probability=_chance(best) * _chance(fit - edge))
    return tokens.filter((pl.col("probability") >= FLOOR) | fit.is_infinite()).select(*SCORES).cast(SCORES)


def _chance(odds: pl.Expr) -> pl.Expr:
    return 1 / (1 + (-SHARPNESS * odds).exp())


def _cut(values: pl.Series, count: float) -> float:
    """What `count` of the values reach. The best token of a sentence is infinite, and so always does."""
    return float(values.top_k(round(count)).to_numpy().min(initial=np.inf))


def _weighed(note: TokenizedNote, scores: pl.DataFrame, opinions: dict[str, Opinion]) -> pl.DataFrame:
    """A row for each token that a pair's spans might hold, with its sentence's `odds` and its own `fit` in there."""
    keys = scores["feature_key"].unique(maintain_order=True)
    chance_LF = np.zeros((len(note.ids), len(keys)))
    chance_LF[scores["token"], scores["feature_key"].cast(pl.Enum(keys)).to_physical()] = scores["probability"]
    model_LF = logit(_by_word(note, chance_LF).clip(FAINTEST / 2)).clip(max=SUREST)
    trails_LF = np.column_stack([_trails(note, opinions[key]) for key in keys])
    live_F = np.array([opinions[key].odds for key in keys])
    odds_LF = MODEL_SHARE * model_LF + LIVE_SHARE * (live_F + PHRASE_SHARE * trails_LF) + LEAN

    sentence_L = note.sentences
    starts_S = np.flatnonzero(np.diff(sentence_L, prepend=-1))

    def most(values_LF: np.ndarray) -> np.ndarray:
        return np.asarray(np.maximum.reduceat(values_LF, starts_S)[sentence_L])

    stated_LF = most(odds_LF)
    peak_LF = odds_LF == stated_LF
    peak_model_LF, peak_trails_LF = (most(np.where(peak_LF, each, -np.inf)) for each in (model_LF, trails_LF))
    # Where the model is unsure of the whole statement, its words are judged against each other.
    fit_LF = model_LF - peak_model_LF.clip(max=0) + PHRASE_SHARE * (trails_LF - peak_trails_LF).clip(max=0)
    fit_LF = _bridged(note, np.where(peak_LF, np.inf, fit_LF))

    best_LF = stated_LF == stated_LF.max(axis=0)
    first_LF = np.arange(len(note.ids))[:, None] == odds_LF.argmax(axis=0)
    token, column = np.nonzero(first_LF | (stated_LF > 0) | (best_LF & (stated_LF > HOPELESS)))
    return pl.select(
        note_key=pl.lit(note.key),
        feature_key=keys.gather(column),
        sentence=sentence_L[token],
        token=token,
        start=note.offsets[token, 0],
        end=note.offsets[token, 1],
        odds=stated_LF[token, column],
        fit=fit_LF[token, column],
    )


def _trails(note: TokenizedNote, opinion: Opinion) -> np.ndarray:
    """For each token, the log-odds by which the best phrase that holds it trails the grader's first."""
    inside_KL = (note.offsets[:, 1] > opinion.spans_K2[:, :1]) & (note.offsets[:, 0] < opinion.spans_K2[:, 1:])
    trails_K = (opinion.odds_K - opinion.odds_K[0]).clip(OUTSIDE)
    return np.asarray(np.where(inside_KL, trails_K[:, None], OUTSIDE).max(axis=0))


def _by_word(note: TokenizedNote, values_LF: np.ndarray) -> np.ndarray:
    """The pieces of a word get their mean."""
    letters_L = np.array([note.text[start:end].isalpha() for start, end in note.offsets])
    opens_L = np.append(True, ~(letters_L[1:] & letters_L[:-1] & (note.offsets[1:, 0] == note.offsets[:-1, 1])))
    word_L = np.cumsum(opens_L) - 1
    return np.asarray((np.add.reduceat(values_LF, np.flatnonzero(opens_L)) / np.bincount(word_L)[:, None])[word_L])


def _bridged(note: TokenizedNote, fit_LF: np.ndarray) -> np.ndarray:
    """A word between two others fits as well as they do: "box of furosemide". A comma doesn't."""
    word_L = np.array([note.text[start:end].isalnum() for start, end in note.offsets])
    around_LF = np.pad(fit_LF, [(1, 1), (0, 0)], constant_values=-np.inf)
    return np.where(word_L[:, None], np.maximum(fit_LF, np.minimum(around_LF[2:], around_LF[:-2])), fit_LF)
