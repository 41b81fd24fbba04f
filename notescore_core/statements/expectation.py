"""What an item's wording and marked examples lead one to expect of its evidence, and what conflicts with that."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

from notescore_core.exam.identity import Feature
from notescore_core.statements.context import AFFIRMED, DENIED, NEGATED, OPENS_DENIED, PATIENT, UNSURE, Context
from notescore_core.statements.quantities import Quantity
from notescore_core.statements.vocabulary import BLOOD, CONTRASTS, family_of

ACCEPTED = 0.04  # a trait of fewer marked examples may be a slip, of the marker's or of our reading
CENTRAL = 0.4  # a family that this many examples name is part of what the item means
MOSTLY = 0.8
MANY = 25  # examples, from which what they lack says something too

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
        if "person:family" in self.worded:
            accepted |= {f"person:{relative}" for relative in BLOOD}
        return accepted

    @cached_property
    def negative(self) -> bool:
        """Whether it is earned by a denial, as "No fever" is."""
        if OPENS_DENIED in self.worded and AFFIRMED not in self.worded:
            # "Lack of appetite" is as often "appetite loss". One example may have been misread.
            return self.shares.get(AFFIRMED, 0) - 1 / max(self.examples, 1) < 1 - MOSTLY
        return self.examples >= MANY and self.shares.get(DENIED, 0) + self.shares.get(OPENS_DENIED, 0) >= MOSTLY

    @cached_property
    def about_others(self) -> bool:
        return self.shares.get(PATIENT, 0) < 1 - MOSTLY if self.shares else PATIENT not in self.worded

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

    def conflict(self, traits: set[str]) -> str | None:
        """The key in REASONS for the first way in which a statement differs."""
        strange = traits - self.accepted
        if UNSURE in strange:
            return "unsure"
        if self.negative and AFFIRMED in traits:
            return "affirmed"
        if not self.negative and strange & {DENIED, OPENS_DENIED}:
            return "negated"
        if any(trait.startswith("person:") for trait in strange):
            return "person"
        given = _quantities(traits) if self.quantities else []
        if given and not any(each.fits(wanted) for each in given for wanted in self.quantities):
            return "number"
        named = _families(traits)
        fitting = _families(filter(self.tolerates, traits))
        for kind in ("side", "similar") if self.negative else CONTRASTS:  # "normal" is a right way to deny a loss
            if any(family.startswith(kind) for family in named & self.families - fitting):
                return kind
        turned = AFFIRMED in traits and any(group + NEGATED in self.worded for group in traits)
        if turned:  # "relieved by rest" for "Not relieved by rest"
            return "opposite"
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
