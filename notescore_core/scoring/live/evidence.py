"""What speaks for and against a note's likeliest phrases earning an item.

What is said of a marked note leaves its own mark out, so the marks can show how far the evidence is to be trusted.
Shapes are those of `Cohort`, with K candidates a note, C = N x K, and R phrases of marked notes.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from notescore_core.scoring.live.cohort import Cohort, members
from notescore_core.scoring.live.examples import MarkedPhrase, PairMark, examples
from notescore_core.scoring.live.wording import CONFLICTS, Wording

CANDIDATES = 5
REJECTED = 2  # of a marked note's candidates, the first that count against phrases like them
NOISE, PASSED_OVER = 0.3, 1.2  # the variance of a mark on a phrase, and of one that was only left out of a yes
# These keep a decision quick however large the class.
MOST_TEACHERS = 100  # marked notes whose phrases are compared with all others
MOST_SEARCHES = 24  # accepted texts that candidates are sought with
PEER_CELLS = 1_000_000  # candidates, times those that they are compared with
BARRED = 9.0  # what a phrase outside the item's section loses
FAULTS = {
    "denied": ["negated"],
    "not_denied": ["affirmed"],
    "other_person": ["person"],
    "other_number": ["number"],
    "contrary": ["side", "opposite", "unsure"],
    "only_similar": ["similar"],
}

Values = dict[str, np.ndarray]


class Candidates(NamedTuple):
    phrase_NK: np.ndarray
    real_NK: np.ndarray  # False where a note has fewer candidates
    values: Values  # each [C]


class LiveItem:
    """`rival_P` is each phrase's likeness to the case's best fitting item, and `allowed_P` is its section."""

    def __init__(self, cohort: Cohort, wording: Wording, rival_P: np.ndarray, allowed_P: np.ndarray) -> None:
        self.cohort, self.wording, self._rival_P, self._allowed_P = cohort, wording, rival_P, allowed_P
        self._guess_P = wording.guess_P - np.float32(BARRED) * ~allowed_P
        self._prior_P = expit(8 * (self._guess_P - 0.6))

    def evidence(self, marks: Mapping[int, PairMark]) -> Candidates:
        cohort, wording = self.cohort, self.wording
        marks = self._teachers(marks)
        accepted = examples(cohort, marks, self._guess_P)
        good = np.array([each.phrase for each in accepted], np.intp)
        phrase_NK, real_NK = self._candidates(good)
        phrase_C, note_C = phrase_NK.ravel(), np.repeat(np.arange(len(phrase_NK)), CANDIDATES)
        values = {name: value[phrase_C] for name, value in wording.evidence_P.items()}
        values["other_item"] = self._rival_P[phrase_C] - wording.likeness_P[phrase_C]
        values |= self._faults(phrase_C, good)
        values |= self._from_words(phrase_C, marks, accepted)
        values |= self._from_phrases(phrase_NK, real_NK, marks, good)
        chance_NK = expit(6 * (self._prior_P[phrase_C] + values["vote"] - 0.5)).reshape(phrase_NK.shape) * real_NK
        values |= self._from_peers(phrase_NK, note_C, chance_NK.astype(np.float32))
        return Candidates(phrase_NK, real_NK, values)

    def _teachers(self, marks: Mapping[int, PairMark]) -> dict[int, PairMark]:
        """If there are too many, the marks that the wording leads one to expect least, each best phrase once."""
        notes = sorted(marks)
        if len(notes) > MOST_TEACHERS:
            best = [own[self._guess_P[own].argmax()] for own in map(self.cohort.phrases_of, notes)]
            found = np.array([marks[note].found for note in notes])
            repeated = np.ones(len(notes))
            repeated[np.unique(2 * self.cohort.text_P[best] + found, return_index=True)[1]] = 0
            order = np.argsort(repeated - np.abs(found - self._prior_P[best]), kind="stable")
            notes = [notes[place] for place in order[:MOST_TEACHERS]]
        return {note: marks[note] for note in notes}

    def _candidates(self, good: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cohort, score_P = self.cohort, self._guess_P
        if len(good):
            good = good[np.unique(cohort.text_P[good], return_index=True)[1]]
            good = good[np.argsort(score_P[good], kind="stable")[:MOST_SEARCHES]]
            like_GT = cohort.vectors_TD[cohort.text_P[good]] @ cohort.vectors_TD.T
            like_P = like_GT.max(axis=0)[cohort.text_P]
            for note in np.unique(cohort.note_P[good]):
                own = cohort.phrases_of(note)
                like_P[own] = like_GT[:, cohort.text_P[own]][cohort.note_P[good] != note].max(axis=0, initial=0)
            score_P = np.maximum(score_P, like_P - 0.1 - BARRED * ~self._allowed_P) + 0.3 * score_P
        order = np.argsort(cohort.note_P * 4 * BARRED - score_P, kind="stable")
        at_NK = cohort.first_N[:-1, None] + np.arange(CANDIDATES)
        phrase_NK = order[at_NK.clip(max=len(order) - 1)]
        return phrase_NK, (at_NK < cohort.first_N[1:, None]) & self._allowed_P[phrase_NK]

    def _faults(self, phrase_C: np.ndarray, good: np.ndarray) -> Values:
        """The better a phrase matches, the more its conflict has to outweigh. A kind of conflict counts for less once
        faculty have accepted it, as "no energy" for "Fatigue"."""
        conflict_P, note_P = self.wording.conflict_P, self.cohort.note_P
        forgiven = (conflict_P[phrase_C, None] == conflict_P[good]) & (note_P[phrase_C, None] != note_P[good])
        weight_C = (0.25 + self.wording.likeness_P[phrase_C]) / (1 + 4 * forgiven.sum(axis=1) / (len(good) + 4)) ** 2
        return {
            name: np.isin(conflict_P[phrase_C], [CONFLICTS.index(kind) for kind in kinds]) * weight_C
            for name, kinds in FAULTS.items()
        }

    def _from_words(self, phrase_C: np.ndarray, marks: Mapping[int, PairMark], accepted: list[MarkedPhrase]) -> Values:
        """How often a phrase's words were the evidence, in the marked notes that have them."""
        cohort, note_C = self.cohort, self.cohort.note_P[phrase_C]
        marked_N = np.isin(np.arange(len(cohort.notes)), list(marks))
        good_RV = sparse.lil_array((len(accepted), len(cohort.words)), dtype=np.float32)
        for row, each in enumerate(accepted):
            good_RV[row, each.words] = 1
        teacher_R = cohort.note_P[[each.phrase for each in accepted]]
        yes_NV = (members(teacher_R, len(marked_N)) @ good_RV.tocsr() > 0).astype(np.float32)
        yes_V, seen_V = yes_NV.sum(axis=0), marked_N @ cohort.in_note_NV
        own = cohort.words_TV[cohort.text_P[phrase_C]]
        notes = np.repeat(note_C, np.diff(own.indptr))
        yes, seen = yes_V[own.indices] - yes_NV[notes, own.indices], seen_V[own.indices] - marked_N[notes]
        others_C = len(set(teacher_R)) - np.isin(note_C, teacher_R)
        covered_C = np.zeros(len(phrase_C))
        if accepted:
            words = np.flatnonzero(yes_V)
            weights_RW = good_RV.tocsr()[:, words].toarray() * (cohort.rarity_V * (yes_V + 0.5) / (seen_V + 1))[words]
            weights_RW = (weights_RW / weights_RW.sum(axis=1, keepdims=True)).astype(np.float32)
            covered_CR = cohort.has(words, cohort.text_P[phrase_C]) @ weights_RW.T
            covered_C = (covered_CR * (note_C[:, None] != teacher_R)).max(axis=1)
        return {
            "word_for": np.maximum.reduceat(yes / (seen + 1), own.indptr[:-1]),
            "words_against": np.minimum.reduceat((seen - yes) / (seen + 1), own.indptr[:-1]),
            "accepted_words": covered_C,
            "taught": others_C / (others_C + 3),
        }

    def _from_phrases(
        self, phrase_NK: np.ndarray, real_NK: np.ndarray, marks: Mapping[int, PairMark], good: np.ndarray
    ) -> Values:
        """The nearest accepted and rejected phrases, and a Gaussian process on where the wording alone was wrong."""
        cohort, phrase_C = self.cohort, phrase_NK.ravel()

        def first(notes: list[int]) -> np.ndarray:
            return np.asarray(phrase_NK[notes, :REJECTED][real_NK[notes, :REJECTED]])

        bad = first([note for note, mark in marks.items() if not mark.found])
        passed = first([note for note, mark in marks.items() if mark.spans])
        passed = passed[~np.isin(cohort.sentence_P[passed], cohort.sentence_P[good]) & (self._prior_P[passed] < 0.7)]
        known_R, judged = np.concatenate([good, bad, passed]), len(good) + len(bad)
        note_R, place_R = cohort.note_P[known_R], np.arange(len(known_R))
        kernel_RR = cohort.compare(known_R, known_R, self.wording.conflict_P).kernel()
        inverse_RR = np.linalg.inv(kernel_RR + np.diag(np.where(place_R < judged, NOISE, PASSED_OVER)))
        weights_R = inverse_RR @ ((place_R < len(good)) - self._prior_P[known_R])
        like = cohort.compare(phrase_C, known_R, self.wording.conflict_P)
        kernel_NKR = like.kernel().reshape(*phrase_NK.shape, len(known_R))
        vote_NK = kernel_NKR @ weights_R.astype(np.float32)
        for note in np.unique(note_R):
            own = np.flatnonzero(note_R == note)
            vote_NK[note] -= (
                kernel_NKR[note] @ inverse_RR[:, own] @ np.linalg.solve(inverse_RR[own][:, own], weights_R[own])
            )
        apart_CR = like.agree * (cohort.note_P[phrase_C, None] != note_R)
        meaning_CR, bad_R = like.meaning * apart_CR, slice(len(good), judged)
        return {
            "vote": vote_NK.ravel(),
            "accepted": meaning_CR[:, : len(good)].max(axis=1, initial=0.3) - 0.3,
            "rejected": meaning_CR[:, bad_R].max(axis=1, initial=0.5) - 0.5,
            "rejected_words": (like.words[:, bad_R] * apart_CR[:, bad_R]).max(axis=1, initial=0),
        }

    def _from_peers(self, phrase_NK: np.ndarray, note_C: np.ndarray, chance_NK: np.ndarray) -> Values:
        """What the rest of the class wrote, marked or not. Students say a thing once, and at about the same place."""
        cohort, phrase_C = self.cohort, phrase_NK.ravel()
        count = min(len(phrase_NK), max(PEER_CELLS // len(phrase_C) // CANDIDATES, 24))
        peers = slice(count * CANDIDATES)
        sentence_NK, chance_C, best_N = cohort.sentence_P[phrase_NK], chance_NK.ravel(), chance_NK.max(axis=1)
        elsewhere_C = (chance_NK[:, None] * (sentence_NK[:, :, None] != sentence_NK[:, None])).max(axis=2).ravel()
        like = cohort.compare(phrase_C, phrase_C[peers], self.wording.conflict_P)
        like.agree[note_C[:, None] == note_C[peers]] = 0
        near = like.kernel() ** 2
        ends_N = cohort.span_P2[cohort.first_N[1:] - 1, 1]
        place_C = (cohort.span_P2[phrase_C, 0] / ends_N[note_C].clip(1)).astype(np.float32)
        leading_C = chance_C * (chance_C >= best_N[note_C])
        grid = np.linspace(0, 1, 21)
        usual = np.exp(-(((grid[:, None] - place_C) / 0.15) ** 2)) @ leading_C / (leading_C.sum() + 1)
        return {
            "said_elsewhere": near @ (elsewhere_C[peers] - best_N.mean()) / (near.sum(axis=1) + 0.5),
            "common": np.log1p(100 * near.sum(axis=1) / max(count, 50)),
            "like_a_find": (like.meaning * like.agree * chance_C[peers]).max(axis=1),
            "usual_place": np.interp(place_C, grid, usual),
            "often_found": np.full(len(phrase_C), best_N.mean()),
        }
