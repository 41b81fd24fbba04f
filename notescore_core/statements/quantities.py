"""Ages, durations and counts, in figures or in words."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from notescore_core.statements.passage import is_number
from notescore_core.statements.vocabulary import Term, lists

ROUNDING = 0.2  # between units: "20 days" is three weeks
MEASURE = "measure"  # the unit of "BMI 23", which is no age
LONGEST = 9  # characters: a longer number is no quantity
ARTICLES = ("a", "an")  # "a week"
HALVES = (["and", "a", "half"], ["and", "half"], ["1", "/", "2"], ["½"])


class Quantity(NamedTuple):
    low: float
    high: float
    unit: str  # one of time, MEASURE, or empty

    def __str__(self) -> str:
        return f"{self.low:g} {self.high:g} {self.unit}"

    @classmethod
    def parse(cls, text: str) -> Self:
        low, high, unit = text.split(" ")
        return cls(float(low), float(high), unit)

    def fits(self, wanted: "Quantity") -> bool:
        if not self.unit or not wanted.unit or self.unit == wanted.unit:
            return self.low <= wanted.high and wanted.low <= self.high
        if MEASURE in (self.unit, wanted.unit):
            return False
        scale = days(self.unit) / days(wanted.unit)
        return self.low * scale <= wanted.high * (1 + ROUNDING) and wanted.low <= self.high * scale * (1 + ROUNDING)


def days(unit: str) -> float:
    return float(lists()["units"][unit]["days"])


def quantities(terms: Sequence[Term]) -> Iterator[tuple[Quantity, slice]]:
    """Each quantity, and which of the terms spell it."""
    at = 0
    while at < len(terms):
        found = _quantity(terms, at) if is_number(terms[at]) or terms[at].text in ARTICLES else None
        if found:
            yield found[0], slice(at, found[1])
        at = found[1] if found else at + 1


def _quantity(terms: Sequence[Term], start: int) -> tuple[Quantity, int] | None:
    """The quantity that starts here, and the place after it."""
    low, end = _number(terms, start)
    if low is None:
        return None
    high = low
    if _text(terms, end) in ("-", "–", "to", "or"):
        upper, after = _number(terms, end + 1)
        if upper is not None and upper >= low:
            high, end = upper, after
    half_before = _half(terms, end)  # "two and a half weeks"
    unit, end = _unit(terms, end + half_before)
    half_after = _half(terms, end)  # "a week and a half"
    half = 0.5 if half_before or half_after else 0
    return Quantity(low + half, high + half, unit or _unit_before(terms, start)), end + half_after


def _unit(terms: Sequence[Term], at: int) -> tuple[str | None, int]:
    """The unit that starts here, and the place after it."""
    place = at + (_text(terms, at) == "-")
    unit = terms[place].tags.unit if place < len(terms) else None
    return unit, place + 1 if unit else at


def _unit_before(terms: Sequence[Term], at: int) -> str:
    """As in "BMI 23" and "day 3"."""
    if at and "measures" in terms[at - 1].tags.roles:
        return MEASURE
    return "day" if at and terms[at - 1].text == "day" else ""


def _number(terms: Sequence[Term], at: int) -> tuple[float | None, int]:
    """The number that starts here, and the place after it."""
    text = _text(terms, at)
    if text[:1].isdecimal() and len(text) <= LONGEST:
        return float(text), at + 1
    if text in ARTICLES and at + 1 < len(terms) and terms[at + 1].tags.unit:
        return 1, at + 1
    if not text or (value := terms[at].tags.number) is None:
        return None, at
    ones = at + 1 + (_text(terms, at + 1) == "-")
    if value >= 20 and ones < len(terms) and 0 < (more := terms[ones].tags.number or 0) < 10:
        return value + more, ones + 1
    return value, at + 1


def _half(terms: Sequence[Term], at: int) -> int:
    """How many terms here say "and a half"."""
    if _text(terms, at) not in ("and", "1", "½"):
        return 0
    return next((len(half) for half in HALVES if [term.text for term in terms[at : at + len(half)]] == half), 0)


def _text(terms: Sequence[Term], at: int) -> str:
    return terms[at].text if at < len(terms) else ""
