"""What an item's wording and marked examples lead one to expect of its evidence, and what conflicts with that."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

from notescore_core.exam.identity import Feature
from notescore_core.statements.context import NEGATED, Context
from notescore_core.statements.person import OTHERS_NEAR, PATIENT
from notescore_core.statements.polarity import AFFIRMED, DENIED, OPENS_DENIED, UNSURE
from notescore_core.statements.quantities import MEASURE, Quantity
from notescore_core.statements.vocabulary import CONTRASTS, covered_by, family_of

ACCEPTED = 0.04  # a trait of fewer marked examples may be a slip, of the marker's or of our reading
CENTRAL = 0.4  # a family that this many examples name is part of what the item means
MOSTLY = 0.8
MANY = 25  # examples, from which what they lack says something too
SAME, CHANGED = "opposite:amount:same", {"opposite:amount:more", "opposite:amount:less"}

REASONS = {
    "negated": "The note seems to deny this.",
    "affirmed": "The note does not seem to deny this.",
    "unsure": "The note seems to say that this was not asked, or is only planned.",
    "person": "The note seems to say this of someone else.",
    "number": "The note seems to give another number or unit.",
    "side": "The note seems to give another side.",
    "opposite": "The note seems to say the opposite.",
    "similar": "The note seems to name something similar, but not this.",
    "partial": "The note seems to give only part of this.",
    "both": "The note seems to say both this and its opposite.",
}


class Evidence(NamedTuple):
    text: str  # the note's
    feature_key: str
    spans: Sequence[Sequence[int]]


@dataclass(frozen=True)
class Expectation:
    """Traits are names from the vocabulary, and numbers: never a note's own words."""

    worded: frozenset[str]
    shares: dict[str, float]  # of the marked examples that have each trait
    examples: int

    @classmethod
    def of(cls, feature: Feature, shares: dict[str, float], examples: int) -> Self:
        contexts = [Context(alternative) for alternative in feature.alternatives]
        worded = (context.traits([slice(0, len(context.terms))]) for context in contexts if context.terms)
        traits = frozenset().union(*worded)
        if any("bounds" in term.tags.roles for context in contexts for term in context.terms):
            traits = frozenset(trait for trait in traits if not trait.startswith("number:"))  # "under a minute"
        return cls(traits, shares, examples)

    @cached_property
    def accepted(self) -> set[str]:
        accepted = {*self.worded, *(trait for trait, share in self.shares.items() if share >= ACCEPTED)}
        if self.about_others:  # an example that names nobody has been misread
            accepted.discard(PATIENT)
        return accepted | covered_by(self.worded)

    @cached_property
    def steady(self) -> bool:
        """Whether it is earned by denying a change, as "Weight stable" is."""
        return SAME in self.worded and not CHANGED & self.worded

    @cached_property
    def negative(self) -> bool:
        """Whether it is earned by a denial, as "No fever" is."""
        if OPENS_DENIED in self.worded and AFFIRMED not in self.worded:
            # "Lack of appetite" is as often "appetite loss". One example may have been misread.
            return self.shares.get(AFFIRMED, 0) - 1 / max(self.examples, 1) < 1 - MOSTLY
        return self.examples >= MANY and self.shares.get(DENIED, 0) + self.shares.get(OPENS_DENIED, 0) >= MOSTLY

    @cached_property
    def about_others(self) -> bool:
        if self.shares:
            return self.shares.get(PATIENT, 0) < 1 - MOSTLY
        return bool(self.worded) and PATIENT not in self.worded

    @cached_property
    def quantities(self) -> list[Quantity]:
        """None unless the wording has one. An example's bare "3" does not stand for three of anything."""
        worded, marked = _quantities(self.worded), _quantities(self.accepted)
        return [*worded, *(each for each in marked if each.unit)] if worded else []

    @cached_property
    def families(self) -> set[str]:
        """Those that are part of what the item means."""
        named = {family for family in _families(self.shares) if self.shares.get(family, 0) >= CENTRAL}
        return _families(self.worded) | (named if self.examples >= MANY else set())

    @cached_property
    def _negated_groups(self) -> set[str]:
        return {trait.removesuffix(NEGATED) for trait in self.worded if trait.endswith(NEGATED)}

    def conflict(self, traits: set[str]) -> str | None:
        """The key in REASONS for the first way in which a statement differs."""
        strange = traits - self.accepted
        if UNSURE in strange:
            return "unsure"
        if self.negative and AFFIRMED in traits:
            return "affirmed"
        if not self.negative and not self.steady and strange & {DENIED, OPENS_DENIED}:
            return "negated"
        if OTHERS_NEAR in traits:
            strange.discard(PATIENT)
        if strange and any(trait.startswith("person:") for trait in strange):
            return "person"
        if self.quantities and self._has_another_number(traits):
            return "number"
        if AFFIRMED in traits and self._is_turned(traits):
            return "opposite"
        return self._contrast(traits)

    def _has_another_number(self, traits: set[str]) -> bool:
        given = _quantities(traits)
        if any(each.fits(wanted) for each in given for wanted in self.quantities):
            return False
        # A bare number can be an age or a count, but beside a duration it is mostly a time of day or a pain score.
        is_duration = all(wanted.unit not in ("", "year", MEASURE) for wanted in self.quantities)
        return any(each.unit or not is_duration for each in given)

    def _is_turned(self, affirmed: set[str]) -> bool:
        """As "lost weight" is for "Weight stable", and "relieved by rest" for "Not relieved by rest"."""
        if self.steady and affirmed & CHANGED and SAME not in affirmed:
            return True
        return not self._negated_groups.isdisjoint(affirmed)

    def _contrast(self, traits: set[str]) -> str | None:
        """The kind of a family in which the statement names only groups that the item does not tolerate."""
        groups = [trait for trait in traits if trait.startswith(CONTRASTS)]
        tolerated = [group for group in groups if self.tolerates(group)]
        if len(tolerated) == len(groups):
            return None
        named, fitting = _families(groups), _families(tolerated)
        unfitting = (named - fitting) & self.families
        # "Normal" is a right way to deny a loss, and "no gain" to say "stable".
        by_denial = self.negative or (self.steady and AFFIRMED not in traits)
        for kind in ("side", "similar") if by_denial else CONTRASTS:
            if any(family.startswith(kind) for family in unfitting):
                return kind
        alike = {family for family in named if family.startswith("similar")}
        return "similar" if self.examples >= MANY and alike and not alike & fitting else None

    def tolerates(self, group: str) -> bool:
        """One marked example is enough to show that something similar counts, but not that the opposite does."""
        if group.endswith(NEGATED):
            return group in self.accepted or group.removesuffix(NEGATED) not in self.accepted
        return group in self.accepted or (group.startswith("similar") and group in self.shares)


def expectations(features: Iterable[Feature], marks: Iterable[Evidence]) -> dict[str, Expectation]:
    """By the items' keys."""
    context_of = lru_cache(maxsize=1)(Context)  # a note's marks mostly follow each other
    seen: dict[str, list[set[str]]] = defaultdict(list)
    for text, key, spans in marks:
        context = context_of(text)
        seen[key] += [context.traits(statement) for statement in context.statements(spans)]

    def shares(examples: list[set[str]]) -> dict[str, float]:
        counts = Counter(trait for traits in examples for trait in traits | _families(traits))
        return {trait: round(count / len(examples), 3) for trait, count in sorted(counts.items())}

    return {
        feature.key: Expectation.of(feature, shares(seen[feature.key]), len(seen[feature.key])) for feature in features
    }


def _families(traits: Iterable[str]) -> set[str]:
    return {family_of(trait) for trait in traits if trait.startswith(CONTRASTS)}


def _quantities(traits: Iterable[str]) -> list[Quantity]:
    return [Quantity.parse(trait.removeprefix("number:")) for trait in sorted(traits) if trait.startswith("number:")]
