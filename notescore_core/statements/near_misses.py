"""Makes up statements that hold an item's key words and don't earn it, and twins of them that do.

Marked notes hold too few wrong statements for a model to learn the difference, or for us to measure it.
"""

import random
import re
import tomllib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Literal, NamedTuple

from notescore_core.exam.identity import Feature
from notescore_core.exam.spans import Span
from notescore_core.statements.context import STOPS
from notescore_core.statements.expectation import Evidence, Expectation
from notescore_core.statements.passage import has_role
from notescore_core.statements.polarity import NEGATIVE_IN_FORM, stands_alone, without_cues
from notescore_core.statements.rewording import Rewording, mistyped, with_denial, without_denial, without_person
from notescore_core.statements.vocabulary import people, terms

RIGHT = "right"
# How often each kind is drawn, where an item allows it.
KINDS = {"negated": 3, "affirmed": 5, "unsure": 2.5, "person": 2.5, "opposite": 4, "number": 8, "side": 6, "similar": 3}
FITS_A_FRAME = 6  # words: a longer phrase is mostly a sentence of its own
TOPICAL = 0.1  # of an item's phrases name what it is about
TYPOS = 0.25  # of the right twins, or a model would take any odd spelling for a look-alike
SENTENCE = re.compile(r".+?(?:[.!?](?=\s)|\n|$)\s*", re.DOTALL)
TRIES = 6

Phrasing = Literal["training", "probing"]


class Statement(NamedTuple):
    text: str
    kind: str
    earning: list[Span]  # empty unless it is RIGHT
    findings: list[Span]  # the words that name something, and so might earn another item


class Item:
    """One item's phrases: those that were marked for it, and its wordings."""

    def __init__(self, feature: Feature, expectation: Expectation, marked: Sequence[str], phrasing: Phrasing) -> None:
        self.expectation, self._frames = expectation, frames()[phrasing]
        wordings = [wording.lower() for wording in whole_wordings(feature)]
        self._phrases = [*marked, *wordings * (1 + len(marked) // 10)]
        self._identifies = any(each.unit == "year" for each in expectation.quantities) or any(
            trait.startswith("opposite:sex") for trait in expectation.worded
        )
        self._is_category = has_role(terms(feature.wording), {"category"})  # "No other symptoms"
        self._reword = Rewording(expectation, feature.alternatives)

    def right(self, rng: random.Random) -> Statement | None:
        if self.expectation.negative and self._cores and rng.random() < 0.8:
            return self._framed("lacks", self._cores, RIGHT, rng)
        phrase = rng.choice(self._phrases)
        phrase = self._reword.alike(phrase, rng) if rng.random() < 0.4 else phrase
        return self._stated(mistyped(phrase, rng) if rng.random() < TYPOS else phrase, RIGHT, rng)

    def wrong(self, rng: random.Random, kind: str | None = None) -> Statement | None:
        """None if the item has no near miss of this kind, or of any."""
        for _ in range(TRIES):
            (drawn,) = [kind] if kind else rng.choices(list(KINDS), list(KINDS.values()))
            if statement := self._wrong(drawn, rng):
                return statement
        return None

    def _wrong(self, kind: str, rng: random.Random) -> Statement | None:
        negative = self.expectation.negative
        match kind:
            case "affirmed" if negative:
                return self._affirmed(rng)
            case "negated" if not (negative or self._identifies or self.expectation.steady):
                return self._negated(rng)
            case "unsure" if not self._identifies:
                return self._framed("unsure", self._cores, kind, rng)
            case "person":
                return self._of_another(rng)
            case "opposite" if not negative:
                return self._opposite(rng)
            case "number":
                return self._edited(partial(self._reword.number, rng=rng), kind, rng)
            case "side":
                return self._with_rival(kind, rng)
            case "similar" if not self._is_category:
                return self._similar(rng)
        return None

    def _affirmed(self, rng: random.Random) -> Statement | None:
        edited = self._edited(without_denial, "affirmed", rng) if rng.random() < 0.2 else None
        return edited or self._framed("has", self._cores, "affirmed", rng)

    def _negated(self, rng: random.Random) -> Statement | None:
        if rng.random() < 0.4 and (edited := self._edited(partial(with_denial, rng=rng), "negated", rng)):
            return edited
        phrase = rng.choice(self._cores) if self._cores else None
        if phrase and stands_alone(terms(phrase)):  # "denies rash, LMP 6 weeks ago" would earn its item
            return self._stated(f"{rng.choice(['no', 'denies'])} {phrase}", "negated", rng)
        return self._framed("lacks", [phrase], "negated", rng) if phrase else None

    def _opposite(self, rng: random.Random) -> Statement | None:
        chance, edited = rng.random(), None
        if chance < 0.55:
            edited = self._with_rival("opposite", rng)
        elif chance < 0.8:
            edited = self._edited(without_denial, "opposite", rng)
        return edited or self._framed("normal", self._topics, "opposite", rng)

    def _similar(self, rng: random.Random) -> Statement | None:
        if self._identifies or rng.random() < 0.5:
            return self._with_rival("similar", rng)
        if self.expectation.negative:
            return self._framed("lacks", self._other_findings, "similar", rng)
        return self._edited(partial(self._reword.about, self._other_findings, rng=rng), "similar", rng)

    def _of_another(self, rng: random.Random) -> Statement | None:
        about_others = self.expectation.about_others
        if not about_others and self._impersonal:
            frame = "relatives" if rng.random() < 0.1 and not self.expectation.negative else "others"
            return self._framed(frame, self._impersonal, "person", rng)
        if not about_others or rng.random() < 0.7:
            return self._edited(partial(self._reword.person, rng=rng), "person", rng)
        bare = without_person(rng.choice(self._phrases))
        return self._framed("own", [bare], "person", rng) if bare else None

    def _with_rival(self, kind: str, rng: random.Random) -> Statement | None:
        return self._edited(partial(self._reword.rival, kind, rng=rng), kind, rng)

    def _edited(self, edit: Callable[[str], str | None], kind: str, rng: random.Random) -> Statement | None:
        for phrase in rng.choices(self._short if rng.random() < 0.5 else self._phrases, k=TRIES):
            if edited := edit(phrase):
                return self._stated(edited, kind, rng)
        return None

    def _stated(self, phrase: str, kind: str, rng: random.Random) -> Statement | None:
        if self.expectation.negative or len(phrase.split()) > FITS_A_FRAME:
            whole = [(0, len(phrase))]
            return Statement(phrase, kind, whole if kind == RIGHT else [], whole)
        return self._framed("has", [phrase], kind, rng)

    def _framed(self, frame: str, phrases: Sequence[str], kind: str, rng: random.Random) -> Statement | None:
        if not phrases:
            return None
        text, earning, findings = "", [], []
        for part in re.split(r"(@|~|\[.*?\])", self._expanded(f"<{frame}>", rng)):
            words = part.strip("[]")
            if part in ("@", "~"):
                words = rng.choice(phrases if part == "@" else self._other_findings)
            span, text = (len(text), len(text) + len(words)), text + words
            if part[:1] in ("@", "~", "["):
                findings.append(span)
            if part[:1] in ("@", "[") and kind == RIGHT:
                earning.append(span)
        return Statement(text, kind, earning, findings)

    def _expanded(self, frame: str, rng: random.Random) -> str:
        choices = self._frames | self._people
        while True:
            frame, names = re.subn(r"<(\w+)>", lambda name: rng.choice(choices[name[1]]), frame)
            frame, options = re.subn(r"\{([^{}]*)\}", lambda choice: rng.choice(choice[1].split("|")), frame)
            if not names + options:
                return frame

    @cached_property
    def _people(self) -> dict[str, list[str]]:
        words = {person: listed for person, listed in people().items() if person != "family"}
        others = [person for person in words if f"person:{person}" not in self.expectation.accepted] or ["stranger"]
        return {
            "somebody": [listed[0] for listed in words.values()],
            "other": [word for each in others for word in words[each][: 12 if each in ("partner", "stranger") else 3]],
        }

    @cached_property
    def _other_findings(self) -> list[str]:
        """None that shares a word with the item's phrases."""
        listed, own = self._frames["other_findings"], {word for each in self._phrases for word in _stems(each)}
        return [finding for finding in listed if own.isdisjoint(_stems(finding))] or listed

    @cached_property
    def _short(self) -> list[str]:
        return [phrase for phrase in self._phrases if len(phrase.split()) <= FITS_A_FRAME] or self._phrases

    @cached_property
    def _impersonal(self) -> list[str]:
        """A phrase that has a subject of its own cannot be given another."""
        return [phrase for phrase in self._short if not any(term.tags.person for term in terms(phrase))]

    @cached_property
    def _cores(self) -> list[str]:
        """The finding's bare names: "fever" for "denies fever"."""
        phrases = map(_denied, self._short) if self.expectation.negative else self._short
        return [phrase for phrase in phrases if phrase and not has_role(terms(phrase), NEGATIVE_IN_FORM)]

    @cached_property
    def _topics(self) -> list[str]:
        if self._identifies or self.expectation.about_others or self.expectation.steady:
            return []
        words = Counter(word for phrase in self._phrases for word in re.findall(r"\w+", phrase.lower()))
        return [topic for topic in frames()["training"]["topics"] if words[topic] >= len(self._phrases) * TOPICAL]


def whole_wordings(feature: Feature) -> list[str]:
    """A short later alternative may lean on the first, as in "Wound on left shin OR left leg"."""
    first, *later = feature.alternatives or [feature.text]
    return [first, *(each for each in later if len(each.split()) >= min(3, len(first.split()) - 1))]


def marked_phrases(marks: Iterable[Evidence]) -> dict[str, list[str]]:
    """For each item's key, the words of its marks. A mark that spreads over sentences has no one phrase."""
    phrases = defaultdict(list)
    for text, key, spans in marks:
        if spans and not any(stop in text[spans[0][1] : spans[-1][0]] for stop in STOPS):
            pieces = dict.fromkeys(" ".join(text[start:end].split()) for start, end in spans)
            phrases[key].append(" ".join(pieces))
    return phrases


def in_place_of(text: str, spans: Sequence[Sequence[int]], sentence: str) -> str:
    """The note without the sentences that hold these spans, and with `sentence` where the first of them stood."""
    parts: list[str] = []
    waiting = f"{sentence.rstrip('.')}. "
    for part in SENTENCE.finditer(text):
        if any(start < part.end() and part.start() < end for start, end in spans):
            parts.append(waiting)
            waiting = ""
        else:
            parts.append(part[0])
    return "".join(parts)


def _stems(phrase: str) -> list[str]:
    return [word[:5] for word in re.findall(r"\w+", phrase.lower())]


def _denied(phrase: str) -> str | None:
    """What a phrase denies, if it is only a cue and a finding."""
    core = without_cues(found := terms(phrase))
    return phrase[core[0].start : core[-1].end] if 0 < len(core) < len(found) else None


@cache
def frames() -> dict[str, dict[str, list[str]]]:
    return tomllib.loads(Path(__file__).with_name("frames.toml").read_text(encoding="utf-8"))
