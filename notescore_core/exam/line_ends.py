"""A note is the same with CRLF, LF or CR line ends, and with or without its HTML. Its key and its offsets are not."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from notescore_core.exam.exam import EXPORTED
from notescore_core.exam.identity import note_key
from notescore_core.exam.reading.typed import spans_without_html
from notescore_core.exam.spans import Span

_BREAK = re.compile(r"\r\n|\r|\n")


def ended(text: str, line_end: str = "\n") -> str:
    return _BREAK.sub(line_end, text)


def recounted(spans: Iterable[Sequence[int]], counted_in: str, text: str) -> list[Span]:
    """The same words in `text`, which differs from `counted_in` only in its line ends, or in having no HTML."""
    if ended(counted_in) != ended(text):
        return spans_without_html(spans, counted_in, text)
    starts, shifts = [], [0]
    for old, new in zip(_BREAK.finditer(counted_in), _BREAK.finditer(text), strict=True):
        starts.append(old.end() - 1)
        shifts.append(new.end() - old.end())
    return [(a + shifts[bisect_left(starts, a)], b + shifts[bisect_left(starts, b)]) for a, b in spans]


def other_keys(notes: pl.DataFrame) -> Iterator[tuple[str, str, str, str]]:
    """Each key that a note would have as exported or with other line ends, its own key, and its text both ways."""
    rows = notes.select("note_key", "pn_num", "case_num", "pn_history").rows()
    forms = [[ended(text, line_end) for *_, text in rows] for line_end in ("\n", "\r\n", "\r")]
    if EXPORTED in notes.columns:
        forms.append(notes[EXPORTED].fill_null(notes["pn_history"]).to_list())
    for others in forms:
        _, longest = max(((len(other), other) for other in others), default=(0, ""))
        for (key, pn_num, case, text), other in zip(rows, others, strict=True):
            witness = "" if other.strip() else f"\0{longest}"  # as the reader ties an empty note to the longest
            if (other_key := note_key(pn_num, case, other + witness)) != key:
                yield other_key, key, other, text
