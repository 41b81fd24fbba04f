"""Phrases quoted from a note, and where in the note they stand."""

import ast
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Sequence

from notescore_core.exam.reading.problems import RowError
from notescore_core.exam.spans import Span

_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_LIST = re.compile(rf"\[\s*(?:(?:{_STRING})\s*,?\s*)*\]", re.DOTALL)
_IN_QUOTES = re.compile(r'["“„«]([^"“”«»]+)["”“»]')
_SEPARATOR = re.compile(r"[;|\r\n…]|\.{3}")
_TYPOGRAPHY = str.maketrans("‘’“”–—‐−", "''\"\"----")  # word processors change these as one types


class MissingQuoteError(RowError):
    """The quoted words are not in the note."""


def listed_phrases(cell: str) -> list[str] | None:
    """The strings of a Python list literal, or None if the cell is plain text."""
    if not _LIST.fullmatch(cell):
        return None
    phrases = [_unescaped(literal) for literal in re.findall(_STRING, cell, re.DOTALL)]
    return [phrase for phrase in phrases if phrase.strip()]


def _unescaped(literal: str) -> str:
    if "\\" in literal:
        with warnings.catch_warnings(action="ignore"):
            try:
                return ast.literal_eval(literal)
            except (SyntaxError, ValueError):
                pass
    return literal[1:-1]


def same_words(quote: str, excerpt: str) -> bool:
    """True whatever the spacing and the order, which the pieces of one quote need not keep."""
    return quote == excerpt or _words(quote) == _words(excerpt)


def _words(text: str) -> list[str]:
    return sorted(re.findall(r"\w+", _plain(text)[0].casefold())) or text.split()


def _plain(text: str) -> tuple[str, Sequence[int]]:
    """The text as one would type it, without accents or invisible characters; and where each character came from."""
    if text.isascii():
        return text, range(len(text) + 1)
    parts = ((at, part) for at, character in enumerate(text) for part in unicodedata.normalize("NFKD", character))
    kept = [(at, part) for at, part in parts if unicodedata.category(part) not in ("Mn", "Cf")]
    return "".join(part for _, part in kept).translate(_TYPOGRAPHY), [*(at for at, _ in kept), len(text)]


def on_word_edges(text: str, span: Span) -> bool:
    """Whether a span starts and ends where a person's selection would."""
    start, end = span
    if not 0 <= start < end <= len(text) or text[start].isspace() or text[end - 1].isspace():
        return False
    return not any(0 < at < len(text) and text[at - 1 : at + 1].isalnum() for at in span)


def occurrences(phrase: str, text: str) -> list[Span]:
    """Where the phrase stands, whatever its capitals, accents and spacing; as whole words if it does so anywhere."""
    pattern, (plain, places) = r"\s+".join(map(re.escape, _plain(phrase)[0].split())), _plain(text)
    matches = re.finditer(pattern, plain, re.IGNORECASE) if pattern else ()
    spans = [(places[match.start()], max(places[match.end()], places[match.end() - 1] + 1)) for match in matches]
    return [span for span in spans if on_word_edges(text, span)] or spans


def locate(cell: str, text: str) -> list[Span]:
    """The spans of a cell's phrases. A phrase that is missing, or could be in two places, is a RowError."""
    phrases = listed_phrases(cell) or _typed_phrases(cell, text)
    spans = []
    for phrase, times in Counter(" ".join(phrase.lower().split()) for phrase in phrases).items():
        which = f"a quoted phrase of {len(phrase)} characters"
        found = occurrences(phrase, text)
        if not found:
            raise MissingQuoteError(
                f"{which} is not in the note",
                "Copy the words from the note, with ; between separate pieces. Until then no words are learnt from "
                "the row, and it is a mark only if `found` says so.",
            )
        if len(found) > times:
            raise RowError(
                f"{which} is ambiguous: it is in the note {len(found)} times",
                "Quote a few more words, or give the location. Until then the item counts as found, with no place.",
            )
        spans += found
    return spans


def _typed_phrases(cell: str, text: str) -> list[str]:
    """A cell is one phrase if the note has it whole; else several, in quotes or between separators."""
    if occurrences(cell, text):
        return [cell]
    quoted = _IN_QUOTES.findall(cell)
    if quoted and not re.search(r"\w", _IN_QUOTES.sub("", cell)):
        return [phrase for part in quoted for phrase in _typed_phrases(part, text)]
    return [part.strip(" '‘’") for part in _SEPARATOR.split(cell) if part.strip()] or [cell]
