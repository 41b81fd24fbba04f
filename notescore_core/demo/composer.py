"""Composes synthetic notes, with their gold spans, from the phrase banks in cases/.

In a phrase, `{a|b}` is a choice and `[...]` marks the evidence; two marks make one discontinuous annotation.
An item's `absent` phrases are distractors: they resemble it and earn nothing. A case's first item opens the note.
"""

import random
import re
import tomllib
from dataclasses import dataclass
from importlib.resources import files

from pydantic import BaseModel

DISTRACTOR_RATE = 0.55  # of the items that a student missed
TYPO_RATE = 0.04  # of the longer words
CAPITALS_RATE = 0.06  # of the students
SEPARATORS = ((". ",), (". ", ". ", ".\r\n"), ("\r\n",), ("\r\n- ",), ("; ", ". ", ".  "), (". ", " \r\n"))


class FeatureBank(BaseModel):
    text: str
    points: float
    present: list[str]
    absent: list[str]


class Case(BaseModel):
    complaint: str
    filler: list[str]
    features: list[FeatureBank]


@dataclass(frozen=True)
class Student:
    """Habits that last across cases, so that a student's totals correlate as real ones do."""

    thoroughness: float
    capitals: bool
    separators: tuple[str, ...]

    @classmethod
    def draw(cls, rng: random.Random) -> "Student":
        return cls(rng.uniform(0.35, 0.95), rng.random() < CAPITALS_RATE, rng.choice(SEPARATORS))


@dataclass(frozen=True)
class ComposedNote:
    text: str
    spans: list[list[tuple[int, int]]]  # for each item of the case, the pieces of its evidence


def load_cases() -> list[Case]:
    banks = sorted((files(__package__) / "cases").iterdir(), key=lambda bank: bank.name)
    return [Case(**tomllib.loads(bank.read_text(encoding="utf-8"))) for bank in banks]


def compose(case: Case, student: Student, rng: random.Random) -> ComposedNote:
    opening, *others = case.features
    age = rng.choice(opening.present if rng.random() < student.thoroughness + 0.15 else opening.absent)
    phrases = {0: f"{age} {case.complaint}"}
    for index, feature in enumerate(others, start=1):
        if rng.random() < student.thoroughness:
            phrases[index] = rng.choice(feature.present)
        elif rng.random() < DISTRACTOR_RATE:
            phrases[index] = rng.choice(feature.absent)
    body = list(phrases.items())[1:] + [(0, filler) for filler in rng.sample(case.filler, rng.randint(1, 2))]
    rng.shuffle(body)

    text = ""
    spans: list[list[tuple[int, int]]] = [[] for _ in case.features]
    for index, phrase in [(0, phrases[0]), *body]:
        if text:
            text += rng.choice(student.separators)
        for position, piece in enumerate(re.split(r"[\[\]]", _spell_out(phrase, rng))):
            if position % 2:
                spans[index].append((len(text), len(text) + len(piece)))
            text += piece
    return ComposedNote(text.upper() if student.capitals else text, spans)


def _spell_out(phrase: str, rng: random.Random) -> str:
    chosen = re.sub(r"\{(.*?)\}", lambda choice: rng.choice(choice[1].split("|")), phrase)
    return re.sub(r"[a-z]{6,}", lambda word: _mistype(word[0], rng) if rng.random() < TYPO_RATE else word[0], chosen)


def _mistype(word: str, rng: random.Random) -> str:
    at = rng.randrange(1, len(word) - 1)
    dropped, doubled, swapped = word[at + 1], word[at] + word[at : at + 2], word[at + 1] + word[at]
    return word[:at] + rng.choice((dropped, doubled, swapped)) + word[at + 2 :]
