"""What an item's wording says of each phrase of its case. No mark changes it."""

import numpy as np

from notescore_core.exam.identity import Feature
from notescore_core.scoring.live.cohort import Cohort
from notescore_core.scoring.live.embeddings import wordings
from notescore_core.statements.context import MIXED
from notescore_core.statements.expectation import REASONS, Expectation
from notescore_core.statements.quantities import Quantity
from notescore_core.statements.vocabulary import CONTRASTS

CONFLICTS = [None, *REASONS]


class Wording:
    def __init__(self, cohort: Cohort, feature: Feature) -> None:
        rows = [cohort.rows[text] for text in wordings(feature)]
        meaning_P = (cohort.vectors_TD @ cohort.vectors_TD[rows].T).max(axis=1)[cohort.text_P]
        words_P, best_P, around_P, weakest_P = np.max([_covered(cohort, row) for row in rows], axis=0)
        expected = Expectation.of(feature, {}, 0)
        groups = {trait for trait in expected.worded if trait.startswith(CONTRASTS)}
        group_P = cohort.by_traits(lambda traits: len(groups & traits) / max(len(groups), 1))
        number_P = cohort.by_traits(lambda traits: float(_has_quantity(traits, expected)))
        self.conflict_P = cohort.by_traits(lambda traits: CONFLICTS.index(expected.conflict(traits)))
        self.likeness_P = (meaning_P + words_P) / 2
        # A first guess, on the scale of a cosine, at which phrases are worth a closer look.
        self.guess_P = (
            self.likeness_P + 0.2 * (around_P - 0.5) + 0.15 * (group_P - (self.conflict_P > 0)) + 0.3 * number_P
        )
        conflicting_P = _best_in_sentence(cohort, self.likeness_P * (self.conflict_P > 0))
        unclear = set() if expected.negative else {MIXED} - expected.worded
        self.evidence_P = {
            "meaning": meaning_P,
            "words": words_P,
            "best_word": best_P,
            "words_in_sentence": around_P,
            "weakest_word_in_sentence": weakest_P,
            "same_group": group_P,
            "same_number": number_P,
            "lacks_number": (1 - number_P) * bool(expected.quantities),
            "conflict_beside": conflicting_P * (self.conflict_P == 0),
            "maybe_denied": cohort.by_traits(lambda traits: float(bool(unclear & traits))) * self.likeness_P,
        }


def _covered(cohort: Cohort, wording: int) -> list[np.ndarray]:
    """How much of the wording each phrase has, and of its best word; how much its sentence has, and of its worst."""
    words = cohort.words_of(wording)
    has_PW = cohort.has(words, np.arange(len(cohort.texts)))[cohort.text_P]
    around_PW = _best_in_sentence(cohort, has_PW)
    weights_W = cohort.rarity_V[words] / cohort.rarity_V[words].sum()
    return [has_PW @ weights_W, has_PW.max(axis=1), around_PW @ weights_W, around_PW.min(axis=1)]


def _best_in_sentence(cohort: Cohort, values_P: np.ndarray) -> np.ndarray:
    starts = np.flatnonzero(np.diff(cohort.sentence_P, prepend=-1))
    return np.asarray(np.maximum.reduceat(values_P, starts)[cohort.sentence_P])


def _has_quantity(traits: set[str], expected: Expectation) -> bool:
    given = (Quantity.parse(trait.removeprefix("number:")) for trait in traits if trait.startswith("number:"))
    return bool(expected.quantities) and any(
        each.fits(wanted) and bool(each.unit) == bool(wanted.unit) for each in given for wanted in expected.quantities
    )
