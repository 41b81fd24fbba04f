"""Cuts a text into terms, and tags those that vocabulary.toml lists."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

CONTRASTS = ("side", "opposite", "similar")  # the kinds of family
_TOKEN = re.compile(
    r"[^\W\d_]+(?:['’][^\W\d_]+)?"  # a word
    r"|\d+(?:\.\d+)?"
    r"|[^\w\s]"
    # A line break ends a sentence, unless it falls in the middle of a list.
    r"|\n(?<!,\n)(?<!,[ \r]\n)(?<!, \r\n)(?<! or\n)(?<! or[ \r]\n)(?<! or \r\n)(?!or )"
)
LONG_WORD = 8  # letters, from which a word with one missing is still no other word


@dataclass(slots=True)
class Tags:
    roles: set[str] = field(default_factory=set)
    groups: set[str] = field(default_factory=set)  # as "kind:family:group"
    person: str | None = None
    unit: str | None = None
    number: int | None = None


@dataclass(slots=True)
class Term:
    start: int
    end: int
    text: str  # lower case
    tags: Tags


UNTAGGED = Tags()


def terms(text: str) -> list[Term]:
    """Words, numbers, signs and listed phrases, in order."""
    tokens = list(_TOKEN.finditer(text))
    words, phrases = _folded([token[0] for token in tokens]), _phrases()
    found, next_term = [], 0
    for at, word in enumerate(words):
        if at < next_term:
            continue
        for phrase, name, tags in phrases.get(word, ()):
            if len(phrase) == 1 or words[at : at + len(phrase)] == phrase:
                next_term = at + len(phrase)
                found.append(Term(tokens[at].start(), tokens[next_term - 1].end(), name, tags))
                break
        else:
            found.append(Term(tokens[at].start(), tokens[at].end(), word, UNTAGGED))
    return found


@cache
def lists() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def entries(listed: str) -> list[str]:
    return [entry.strip() for entry in listed.split(",")]


@cache
def groups() -> dict[str, list[str]]:
    """The words of each "kind:family:group"."""
    return {
        f"{kind}:{family}:{group}": entries(words)
        for kind in CONTRASTS
        for family, members in lists()[kind].items()
        for group, words in members.items()
    }


@cache
def people() -> dict[str, list[str]]:
    return {person: entries(words) for person, words in lists()["people"].items()}


def covered_by(traits: Iterable[str]) -> set[str]:
    """The narrower traits that these allow, as "sibling" does "brother"."""
    covers = lists()["covers"]
    return {narrower for trait in traits if trait in covers for narrower in entries(covers[trait])}


def family_of(group: str) -> str:
    return group.rpartition(":")[0]


def _folded(words: list[str]) -> list[str]:
    """All at once, which is several times as fast. No word holds a space."""
    return " ".join(words).lower().replace("'", "").replace("’", "").split(" ") if words else []


@cache
def _phrases() -> dict[str, list[tuple[list[str], str, Tags]]]:
    """By their first word, longest first."""
    tagged = _tagged()
    for phrase, tags in list(tagged.items()):
        if len(phrase) == 1 and len(word := phrase[0]) >= LONG_WORD:
            for place in range(1, len(word) - 1):
                tagged.setdefault((word[:place] + word[place + 1 :],), tags)

    by_first_word = defaultdict(list)
    for phrase in sorted(tagged, key=len, reverse=True):
        by_first_word[phrase[0]].append((list(phrase), " ".join(phrase), tagged[phrase]))
    return dict(by_first_word)


def _tagged() -> dict[tuple[str, ...], Tags]:
    """Every entry of the vocabulary, by its words."""
    tagged: dict[tuple[str, ...], Tags] = defaultdict(Tags)

    def tags_of(listed: list[str], plurals: bool = False) -> list[Tags]:
        listed = listed + [f"{entry}s" for entry in listed if plurals and len(entry) > 1]
        return [tagged[tuple(_folded(_TOKEN.findall(entry)))] for entry in listed]

    for role, words in lists()["roles"].items():
        for tags in tags_of(entries(words)):
            tags.roles.add(role)
    for group, words in groups().items():
        for tags in tags_of(words, plurals=group.startswith("similar")):
            tags.groups.add(group)
    for person, words in people().items():
        for tags in tags_of(words, plurals=True):
            tags.person = person
    for unit, facts in lists()["units"].items():
        for tags in tags_of(entries(facts["words"]), plurals=True):
            tags.unit = unit
    numbers = lists()["numbers"]
    for values, words in (range(20), numbers["words"]), (range(20, 100, 10), numbers["tens"]):
        for value, tags in zip(values, tags_of(entries(words)), strict=True):
            tags.number = value
    tagged["fourty",] = tagged["forty",]
    return tagged
