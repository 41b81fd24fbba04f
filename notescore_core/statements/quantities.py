"""Ages, durations and counts, in figures or in words."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from notescore_core.statements.vocabulary import Term, lists

ROUNDING = 0.2  # between units: "20 days" is three weeks
MEASURE = "measure"  # the unit of "BMI 23", which is no age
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
        low, after = _number(terms, at)
        if low is None:
            at += 1
            continue
        high, end = _number(terms, after + 1) if _text(terms, after) in ("-", "–", "to", "or") else (None, after)
        high, end = (low, after) if high is None or high < low else (high, end)
        half = _half(terms, end)
        end += half
        place = end + (_text(terms, end) == "-")
        unit = terms[place].tags.unit if place < len(terms) else None
        end = place + 1 if unit else end
        end += (half_after := _half(terms, end))
        if half or half_after:
            low, high = low + 0.5, high + 0.5
        if not unit and at:
            unit = MEASURE if "measures" in terms[at - 1].tags.roles else {"day": "day"}.get(terms[at - 1].text)
        yield Quantity(low, high, unit or ""), slice(at, end)
        at = end


def _number(terms: Sequence[Term], at: int) -> tuple[float | None, int]:
    """The number that starts here, and the place after it."""
    text = _text(terms, at)
    if text[:1].isdecimal():
        return float(text), at + 1
    if text in ("a", "an") and at + 1 < len(terms) and terms[at + 1].tags.unit:
        return 1, at + 1
    if not text or (value := terms[at].tags.number) is None:
        return None, at
    ones = at + 1 + (_text(terms, at + 1) == "-")
    if value >= 20 and ones < len(terms) and 0 < (more := terms[ones].tags.number or 0) < 10:
        return value + more, ones + 1
    return value, at + 1


def _half(terms: Sequence[Term], at: int) -> int:
    """How many terms here say "and a half"."""
    return next((len(half) for half in HALVES if [term.text for term in terms[at : at + len(half)]] == half), 0)


def _text(terms: Sequence[Term], at: int) -> str:
    return terms[at].text if at < len(terms) else ""
