"""Cuts a note into the phrases that could earn an item, and spells each in a plain way."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from notescore_core.statements.context import STOPS, Context, without_cues
from notescore_core.statements.vocabulary import Term, entries

BREAKS = {",", ":", "(", ")", '"', "“", "”", "•", "*", "|", "—", "=", "→", "and", "or", "who", "that"}
OPENERS = {"denies", "no", "turn", "heading", "family_heading"}  # roles that begin a phrase
REPORTING = {"c / o", "complains", "complaining", "presents", "presenting", "presented", "reports", "endorses"}
SIGNS = {"+", "°", "-", "–", "(+)", "+ve"}  # likewise, after a space
LONG = 6  # words, past which a phrase is also read in windows. Some notes have no punctuation at all.
WINDOW, STEP = 4, 2
LONGEST = 16
FILLERS = frozenset(
    entries(
        "a, an, the, of, to, is, are, was, were, be, been, has, have, had, he, she, his, her, him, it, its, they, "
        "patient, also, any, some, this, that, and, or, in, on, at, as, for, with, s, reports, states, says"
    )
)
_WORD = re.compile(r"[^\W\d_]+|\d+(?:\.\d+)?")


class Phrase(NamedTuple):
    start: int
    end: int
    sentence_start: int
    sentence_end: int
    text: str  # plain, and without a denial: that is among the traits
    traits: str  # sorted, a line each


def phrases(note: str) -> list[Phrase]:
    """A note without words has one phrase, which is empty and can earn nothing."""
    context = Context(note)
    terms, found = context.terms, []
    stops = [place for place, term in enumerate(terms) if term.text in STOPS]
    for before, stop in pairwise([-1, *stops, len(terms)]):
        for clause in _clauses(terms, before + 1, stop):
            for piece in _pieces(terms, clause):
                if text := plain(without_cues(terms[piece])):
                    span = terms[piece.start].start, terms[piece.stop - 1].end
                    traits = "\n".join(sorted(context.traits([piece])))
                    found.append(Phrase(*span, terms[before + 1].start, terms[stop - 1].end, text, traits))
    return found or [Phrase(0, 0, 0, 0, "blank", "")]


def plain(terms: Sequence[Term]) -> str:
    """Lower case, with shorthand written out, numbers in figures, and no signs."""
    spelled = " ".join(term.text if term.tags.number is None else str(term.tags.number) for term in terms)
    pattern, meanings = _shorthand()
    words = _WORD.findall(pattern.sub(lambda match: meanings[match[0]], spelled))
    kept = [place for place, word in enumerate(words) if word not in FILLERS]
    return " ".join(words[kept[0] : kept[-1] + 1]) if kept else ""


def finding(words: str) -> str:
    """What these words name, spelled as a phrase is. Empty if they are only a cue, such as "denies"."""
    return plain(without_cues(Context(words).terms))


def content(text: str) -> list[str]:
    """The words of a plain text that carry its meaning."""
    return [word for word in dict.fromkeys(text.split()) if word not in FILLERS]


def _clauses(terms: Sequence[Term], first: int, stop: int) -> Iterator[slice]:
    for place in range(first, stop):
        term = terms[place]
        if term.text in BREAKS or _parts_a_list(terms, place):
            yield slice(first, place)
            first = place + 1
        elif (
            term.tags.roles & OPENERS
            or term.text in REPORTING
            or (term.text in SIGNS and terms[place - 1].end < term.start)
        ):
            yield slice(first, place)
            first = place
    yield slice(first, stop)


def _parts_a_list(terms: Sequence[Term], place: int) -> bool:
    """As in "fever/chills", but not in "n/v" or "8/10"."""
    sides = terms[max(place - 1, 0) : place + 2 : 2]
    return terms[place].text in ("/", "&") and all(len(side.text) > 1 and not side.text.isdigit() for side in sides)


def _pieces(terms: Sequence[Term], clause: slice) -> Iterator[slice]:
    words = [
        place
        for place in range(clause.start, clause.stop)
        if terms[place].text[:1].isalnum() and terms[place].text not in FILLERS
    ]
    if clause.stop - clause.start > 0 and len(words) <= LONGEST:
        yield clause
    if len(words) > LONG:
        for first in (*range(0, len(words) - WINDOW, STEP), len(words) - WINDOW):
            yield slice(words[first], words[first + WINDOW - 1] + 1)


@cache
def _shorthand() -> tuple[re.Pattern[str], dict[str, str]]:
    """Each is spelled as `plain` meets it, with spaces between its terms."""
    listed = tomllib.loads(Path(__file__).with_name("shorthand.toml").read_text(encoding="utf-8"))
    meanings = {
        " ".join(term.text for term in Context(short).terms): meaning
        for meaning, shorts in listed.items()
        for short in entries(shorts)
    }
    longest_first = "|".join(map(re.escape, sorted(meanings, key=len, reverse=True)))
    return re.compile(rf"(?<!\S)(?:{longest_first})(?!\S)"), meanings
