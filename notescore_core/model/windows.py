"""Lays a note out as encoder input, in overlapping windows when it is too long for one."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from notescore_core.errors import InputError
from notescore_core.model.tokens import NoteTokenizer, Template

FEWEST_TOKENS = 16


@dataclass(frozen=True, eq=False)
class Window:
    """Note tokens `start:stop` sit in `ids` from `at` on. The `own_*` ranges of a note's windows tile it once."""

    ids: np.ndarray
    types: np.ndarray
    at: int
    start: int
    stop: int
    own_start: int
    own_stop: int

    @property
    def own(self) -> slice:
        """Where note tokens `own_start:own_stop` sit in `ids`."""
        return slice(self.at + self.own_start - self.start, self.at + self.own_stop - self.start)


def windows(
    tokenizer: NoteTokenizer, ids: np.ndarray, max_tokens: int, feature_ids: np.ndarray | None = None
) -> list[Window]:
    """Windows of at most `max_tokens`, none for an empty note. An item's wording gets at most half of each."""
    if max_tokens < FEWEST_TOKENS:
        raise InputError(f"max_tokens is {max_tokens}, too few to hold any context. Set it to {FEWEST_TOKENS} or more.")
    template = tokenizer.single if feature_ids is None else tokenizer.pair
    beside = [] if feature_ids is None else [feature_ids[: max_tokens // 2]]
    room = max_tokens - (len(template.ids) - len(template.slots)) - sum(map(len, beside))
    return [
        Window(*_fill(template, [ids[start:stop], *beside]), template.slots[0], start, stop, own_start, own_stop)
        for start, stop, own_start, own_stop in _ranges(len(ids), room)
    ]


def _ranges(length: int, room: int) -> list[tuple[int, int, int, int]]:
    """As few stretches as will do, of equal size, each read with a margin of context on both sides."""
    if length <= room:
        return [(0, length, 0, length)] if length else []
    margin = room // 8
    inner = length - 2 * margin  # the note's own ends need no margin
    count = ceil(inner / (room - 2 * margin))
    cuts = [0, *(margin + inner * part // count for part in range(1, count)), length]
    return [(max(cuts[i] - margin, 0), min(cuts[i + 1] + margin, length), cuts[i], cuts[i + 1]) for i in range(count)]


def _fill(template: Template, texts: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    slots = dict(zip(template.slots, texts, strict=True))
    parts = [slots.get(place, (token,)) for place, token in enumerate(template.ids)]
    ids = np.concatenate(parts, dtype=np.int64, casting="unsafe")
    return ids, np.array(template.types, dtype=np.int64).repeat([len(part) for part in parts])
