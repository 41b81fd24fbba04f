"""From the marks on an item to the phrases that show what earns it."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from notescore_core.exam.spans import Span
from notescore_core.scoring.live.cohort import Cohort
from notescore_core.scoring.live.phrases import finding

_finding = lru_cache(maxsize=20_000)(finding)


class PairMark(NamedTuple):
    found: bool
    spans: tuple[Span, ...]  # none for a yes without words


class MarkedPhrase(NamedTuple):
    phrase: int
    words: np.ndarray  # those of its words that were marked


def examples(cohort: Cohort, marks: Mapping[int, PairMark], guess_P: np.ndarray) -> list[MarkedPhrase]:
    """`marks` are by the note's place. A yes without words goes to the note's likeliest phrase."""
    found = [each for note, mark in marks.items() for each in _located(cohort, note, mark)]
    wordless = [note for note, mark in marks.items() if mark.found and not mark.spans]
    if wordless:
        likely_P = guess_P + _telling(cohort, marks)[cohort.text_P]
        if found:
            texts = cohort.text_P[[each.phrase for each in found]]
            likely_P += (cohort.vectors_TD @ cohort.vectors_TD[texts].mean(axis=0))[cohort.text_P]
        best = (own[likely_P[own].argmax()] for own in map(cohort.phrases_of, wordless))
        found += [MarkedPhrase(phrase, cohort.words_of(cohort.text_P[phrase])) for phrase in best]
    return found


def _located(cohort: Cohort, note: int, mark: PairMark) -> list[MarkedPhrase]:
    own, found = cohort.phrases_of(note), {}
    starts, ends = cohort.span_P2[own].T
    for start, end in mark.spans:
        overlap = (np.minimum(ends, end) - np.maximum(starts, start)) / (
            np.maximum(ends, end) - np.minimum(starts, start)
        )
        if overlap.max() > 0 and (said := _finding(cohort.notes[note][start:end]).split()):
            phrase = int(own[overlap.argmax()])
            words = cohort.words_of(cohort.text_P[phrase])
            marked = words[[cohort.words[word] in said for word in words]]
            found[phrase] = MarkedPhrase(phrase, marked if len(marked) else words)
    return list(found.values())


def _telling(cohort: Cohort, marks: Mapping[int, PairMark]) -> np.ndarray:
    """For each text, how much more often its most telling word is in a note with the item than in one without."""
    yes, no = ([note for note, mark in marks.items() if mark.found == found] for found in (True, False))
    with_V, without_V = (cohort.in_note_NV[notes].sum(axis=0) for notes in (yes, no))
    everywhere_V = cohort.in_note_NV.mean(axis=0)
    lead_V = (with_V + 4 * everywhere_V) / (len(yes) + 4) - (without_V + 4 * everywhere_V) / (len(no) + 4)
    return np.maximum.reduceat(lead_V[cohort.words_TV.indices], cohort.words_TV.indptr[:-1]) / 2
