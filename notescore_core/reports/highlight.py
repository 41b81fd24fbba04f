"""Cuts a note into stretches for marking up, however its spans overlap."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple


class Segment(NamedTuple):
    """A stretch of plain, unescaped text, and the names of the span sets that cover it."""

    text: str
    start: int
    names: tuple[str, ...]


def segments(text: str, marks: Mapping[str, Iterable[Sequence[int]] | None]) -> list[Segment]:
    """The whole text in order, cut wherever a span begins or ends. Names keep the order of `marks`."""
    spans = [(name, start, end) for name, named in marks.items() for start, end in named or ()]
    cuts = sorted({0, len(text), *(min(edge, len(text)) for _, *edges in spans for edge in edges)})
    return [
        Segment(text[left:right], left, tuple(dict.fromkeys(name for name, start, end in spans if start <= left < end)))
        for left, right in pairwise(cuts)
    ]
