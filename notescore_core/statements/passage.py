"""A piece of evidence with the rest of its sentence, and how far a cue reaches in it."""

from collections.abc import Sequence
from typing import NamedTuple

from notescore_core.statements.vocabulary import Term

REACH = 6  # terms: how far a cue carries with no list to carry it. Some notes have no punctuation at all.
NEIGHBOURS = 2  # terms either side, in which a model may have left a side or a number unmarked


class Passage(NamedTuple):
    """`before` and `after` both run outwards: each starts with the term next to the evidence."""

    before: Sequence[Term]
    own: Sequence[Term]
    after: Sequence[Term]


def within_clause(outwards: Sequence[Term]) -> Sequence[Term]:
    """As far as a cue could reach from: along a list, or a few words."""
    in_entry = 0
    for place, term in enumerate(outwards):
        in_entry = 0 if parts_entries(term) else in_entry + 1
        if in_entry > REACH or "turn" in term.tags.roles or term.text == ")":
            return outwards[:place]
    return outwards


def before_comma(outwards: Sequence[Term]) -> Sequence[Term]:
    for place, term in enumerate(outwards):
        if term.text == ",":
            return outwards[:place]
    return outwards


def neighbours(outwards: Sequence[Term]) -> Sequence[Term]:
    return before_comma(outwards[:NEIGHBOURS])


def parts_entries(term: Term) -> bool:
    return term.text == "," or "joins" in term.tags.roles


def has_role(line: Sequence[Term], roles: set[str]) -> bool:
    for term in line:  # noqa: SIM110, as `any` takes twice as long, and this runs for every find
        if term.tags.roles and not roles.isdisjoint(term.tags.roles):
            return True
    return False


def is_number(term: Term) -> bool:
    return term.text[:1].isdecimal() or term.tags.number is not None
