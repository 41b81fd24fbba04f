"""Finds notes by their id, their student or the user's other columns, as people type them."""

import re
import unicodedata
from functools import cached_property

from notescore_core.errors import InputError
from notescore_core.exam.exam import own_columns
from notescore_core.exam.identity import canonical_id
from notescore_core.review.queues import Queue

_PLAIN = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th", "ʼ": ""})


def _words(text: str) -> list[str]:
    """Without capitals, accents, apostrophes or leading zeros."""
    letters = unicodedata.normalize("NFKD", text.casefold()).translate(_PLAIN)
    bare = "".join(each for each in letters if not unicodedata.combining(each) and each not in "'’‘`")
    return [canonical_id(word) for word in re.findall(r"[^\W_]+", bare)]


class Search:
    def __init__(self, queue: Queue) -> None:
        self._queue = queue

    def find(self, query: str) -> list[dict[str, str]]:
        """Notes with a cell that says just this, ids first; then those that hold all its words, in any order."""
        if self._queue.anonymous:
            raise InputError("An audit has no search, which would tell whose note is which.")
        words, hits = _words(query), []
        for key, label, cells, text in self._entries if words else ():
            if words in cells:
                hits.append((cells.index(words), key, label))
            elif all(word in text for word in words):
                hits.append((len(cells), key, label))
        return [{"key": key, "label": label} for _, key, label in sorted(hits, key=lambda hit: hit[0])]

    @cached_property
    def _entries(self) -> list[tuple[str, str, list[list[str]], str]]:
        notes, reachable = self._queue.exam.notes, set(self._queue.notes)
        columns = own_columns(notes) if self._queue.shows_answers else []
        entries = []
        for key, case, pn_num, *own in notes[["note_key", "case_num", "pn_num", *columns]].rows():
            if key in reachable:
                cells = [_words(cell or "") for cell in (pn_num, *own)]
                label = " · ".join([f"Note {pn_num}", f"case {case}", *filter(None, own)])
                entries.append((key, label, cells, " ".join("".join(cell) for cell in cells)))
        return entries
