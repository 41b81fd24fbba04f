"""Small changes to a phrase that earns an item. Each gives None if the phrase has nothing to change."""

import random
import re
from collections.abc import Sequence

from notescore_core.statements.expectation import Expectation
from notescore_core.statements.passage import has_role
from notescore_core.statements.polarity import DENIALS, NEGATIONS
from notescore_core.statements.quantities import MEASURE, Quantity, quantities
from notescore_core.statements.vocabulary import Term, entries, family_of, groups, lists, people, terms

USUAL_WORDS = 5  # a group's first words fit most sentences
LONG_WORD = re.compile(r"[^\W\d_]{5,}")
ONE_PERSON = ("father", "mother", "brother", "sister")  # the other lists mix people: an aunt is no cousin
# Its groups hold what is left of a phrase's denial once that is taken out.
DENIAL = re.compile(
    r"\b(?:(can)(?:not|['’]?t)|(do|does|did|has|have|is|are|was|were|could)(?: not|n['’]?t)"
    r"|(?:un|in)(able|ability)|not|no|never)\b",
    re.IGNORECASE,
)
# It ends where a "not" could go.
VERB = re.compile(
    r"\b(?:is|are|was|were|has|have|had|does|can|will)\b|\b(?=(?:gets|takes|feels|wakes|radiates|worse|with|when)\b)",
    re.IGNORECASE,
)


class Rewording:
    def __init__(self, expectation: Expectation, wordings: Sequence[str]) -> None:
        self._expected = expectation
        self._subjects = {term.text for wording in wordings for term in terms(wording) if _names_a_finding(term)}

    def alike(self, phrase: str, rng: random.Random) -> str:
        """With the same meaning: "Lt" for "left", or "three weeks" for "3 wks"."""
        found = terms(phrase)
        for quantity, place in quantities(found):
            if any(quantity.fits(wanted) for wanted in self._expected.quantities):
                return _replaced(phrase, found[place], _spelled(quantity, rng))
        options = [(term, people()[term.tags.person][:2]) for term in found if term.tags.person in ONE_PERSON]
        options += [
            (term, _synonyms(group))
            for term in found
            for group in term.tags.groups
            if len(term.tags.groups) == 1 and group in self._expected.worded and not group.startswith("similar")
        ]
        if not options:
            return phrase
        term, words = rng.choice(options)
        return _replaced(phrase, [term], rng.choice(words))

    def about(self, findings: Sequence[str], phrase: str, rng: random.Random) -> str | None:
        """The same is said of another finding."""
        named = [term for term in terms(phrase) if term.text in self._subjects]
        return _replaced(phrase, named, rng.choice(findings)) if len(named) == 1 else None

    def number(self, phrase: str, rng: random.Random) -> str | None:
        found, wanted = terms(phrase), self._expected.quantities
        if not (places := [(each, place) for each, place in quantities(found) if any(map(each.fits, wanted))]):
            return None
        given, place = places[0]
        value = round(given.low)
        options = [
            value + rng.randint(-9, 9),
            value + 10 * rng.randint(-3, 3),
            int(str(value)[::-1]),
            value * 2,
            value // 2,
        ]
        value, unit = rng.choice(options), given.unit
        if unit not in ("", "year", MEASURE) and rng.random() < 0.6:
            value, unit = rng.choice([round(given.low), rng.randint(1, 12)]), rng.choice(list(lists()["units"])[2:])
        if unit == "year" and rng.random() < 0.15:
            return f"{rng.choice(entries(lists()['roles']['measures']))} {round(given.low)}"
        other = Quantity(value, value, unit)
        if value < 1 or any(map(other.fits, wanted)) or len(places) > 1:
            return None
        if unit == given.unit and found[place][0].text.isdecimal() and given.low == given.high and rng.random() < 0.7:
            return _replaced(phrase, found[place][:1], str(value))
        return _replaced(phrase, found[place], _spelled(other, rng))

    def person(self, phrase: str, rng: random.Random) -> str | None:
        others = [each for each in people() if f"person:{each}" not in self._expected.accepted and each != "family"]
        named = [term for term in terms(phrase) if term.tags.person]
        if len(named) != 1 or not others:
            return None
        return _replaced(phrase, named, rng.choice(people()[rng.choice(others)]))

    def rival(self, kind: str, phrase: str, rng: random.Random) -> str | None:
        """Every word of one of the item's groups gives way to the same word from a rival group."""
        expected, found = self._expected, terms(phrase)
        if kind == "opposite" and has_role(found, NEGATIONS):  # "no weight gain" earns what "no weight loss" does
            return None
        named = {group for term in found for group in term.tags.groups if group.startswith(kind)}
        own = sorted(group for group in named & expected.accepted if family_of(group) in expected.families)
        if not own:
            return None
        group = rng.choice(own)
        family = [each for each in groups() if family_of(each) == family_of(group)]
        # Where an item has groups of its own on both sides, as "weight down, appetite up" has, either may turn.
        turns = kind == "opposite" and len(named.intersection(family)) > 1
        rivals = [each for each in family if each != group and (turns or not expected.tolerates(each))]
        if not rivals or (not turns and len(named.intersection(family)) > 1):
            return None
        word = rng.choice(groups()[rng.choice(rivals)][: USUAL_WORDS if rng.random() < 0.7 else None])
        for term in reversed(found):
            phrase = _replaced(phrase, [term], word) if group in term.tags.groups else phrase
        return phrase


def without_person(phrase: str) -> str | None:
    """The "gout" of "mother has gout" or of "gout in mother"."""
    named = [term for term in terms(phrase) if term.tags.person]
    words = re.findall(r"\w\S*", _replaced(phrase, named, "")) if len(named) == 1 else []
    if words and words[0] in ("has", "had", "with", "of"):
        del words[0]
    return " ".join(words).removesuffix(" in") or None


def with_denial(phrase: str, rng: random.Random) -> str | None:
    verb = None if DENIAL.search(phrase) else VERB.search(phrase)
    if not verb:
        return None
    denial = rng.choice(["not", "not", "never"])
    return " ".join(f"{phrase[: verb.end()]} {denial} {phrase[verb.end() :]}".split())


def without_denial(phrase: str) -> str | None:
    edited, count = DENIAL.subn(lambda denial: "".join(filter(None, denial.groups())), phrase)
    rest = terms(edited)
    still_negative = has_role(rest, {*DENIALS, "soft"}) or any(term.text in ("longer", "any") for term in rest)
    return " ".join(edited.split()) if count == 1 and len(rest) > 1 and not still_negative else None


def mistyped(phrase: str, rng: random.Random) -> str:
    """One longer word loses a letter, doubles one, has two the wrong way round or has another vowel."""
    if not (words := list(LONG_WORD.finditer(phrase))):
        return phrase
    word = rng.choice(words)
    at = rng.randrange(word.start() + 1, word.end() - 1)
    first, second = phrase[at], phrase[at + 1]
    slips = [second, first * 2 + second, second + first, *([rng.choice("aeiou") + second] * (first in "aeiou"))]
    return phrase[:at] + rng.choice(slips) + phrase[at + 2 :]


def _synonyms(group: str) -> list[str]:
    """Those that say no more than the group does: "RLQ" is no synonym of "lower"."""
    return [word for word in groups()[group][:USUAL_WORDS] if terms(word)[0].tags.groups == {group}]


def _names_a_finding(term: Term) -> bool:
    listed = any(group.startswith(("similar:symptom", "similar:condition")) for group in term.tags.groups)
    return listed or term.text in entries(lists()["findings"]["words"])


def _replaced(phrase: str, old: Sequence[Term], new: str) -> str:
    return phrase[: old[0].start] + new + phrase[old[-1].end :]


def _spelled(quantity: Quantity, rng: random.Random) -> str:
    numbers = [f"{value:g}" for value in dict.fromkeys(quantity[:2])]
    if rng.random() < 0.25 and quantity.low == quantity.high and quantity.low % 1 == 0:
        numbers = [_in_words(int(quantity.low))]
    if quantity.unit in ("", MEASURE):
        return "-".join(numbers)
    unit = rng.choice([word for word in entries(lists()["units"][quantity.unit]["words"])[:2] if len(word) > 1])
    return f"{'-'.join(numbers)} {unit}{'s' * (quantity.high != 1)}"


def _in_words(value: int) -> str:
    ones, tens = (entries(lists()["numbers"][name]) for name in ("words", "tens"))
    if value < 20 or value > 99:
        return ones[value] if value < 20 else str(value)
    return tens[value // 10 - 2] + (f"-{ones[value % 10]}" if value % 10 else "")
