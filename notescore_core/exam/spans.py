"""Half-open character spans, and how the competition's files spell them."""

import re
from collections.abc import Iterable, Sequence

Span = tuple[int, int]

_PIECE = re.compile(r"\s*([0-9]{1,9})\s+([0-9]{1,9})\s*")


def merge_spans(spans: Iterable[Sequence[int]]) -> list[Span]:
    """The same characters as sorted spans that neither overlap nor touch."""
    merged: list[Span] = []
    for start, end in sorted((int(start), int(end)) for start, end in spans if start < end):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((start, end))
    return merged


def parse_location_groups(location: str) -> list[list[Span]]:
    """The pieces of each quote in `['10 20', '30 35;41 48']`, as written. ValueError if it is not a location."""
    location = location.strip()
    if location.startswith("[") and location.endswith("]"):
        location = location[1:-1]
    entries = (entry.strip().strip("'\"") for entry in location.split(","))
    groups = ([_parse_piece(piece) for piece in entry.split(";") if piece.strip()] for entry in entries)
    return [group for group in groups if group]


def _parse_piece(piece: str) -> Span:
    match = _PIECE.fullmatch(piece)
    if not match or int(match[1]) > int(match[2]):
        raise ValueError("a span is a start offset, a space and an end offset")
    return int(match[1]), int(match[2])


def format_location(spans: Iterable[Sequence[int]]) -> str:
    return ";".join(f"{start} {end}" for start, end in spans)


def pair_id(pn_num: str, feature_num: str) -> str:
    """The competition's `00016_000`. Ids that are not numbers stay as they are."""
    return f"{_padded(pn_num, 5)}_{_padded(feature_num, 3)}"


def _padded(value: str, width: int) -> str:
    return value.zfill(width) if value.isascii() and value.isdigit() else value
