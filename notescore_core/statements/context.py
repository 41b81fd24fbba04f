"""Reads the words around a piece of evidence, and sums up what they say as traits such as "person:father"."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

from notescore_core.statements.passage import REACH, Passage, neighbours
from notescore_core.statements.person import OTHERS_NEAR, PATIENT, person
from notescore_core.statements.polarity import (
    AFFIRMED,
    DENIED,
    MIXED,
    OPENS_DENIED,
    UNSURE,
    is_unsure,
    polarity,
    without_cues,
)
from notescore_core.statements.quantities import Quantity, quantities
from notescore_core.statements.vocabulary import Term, terms

__all__ = ["AFFIRMED", "DENIED", "NEGATED", "OPENS_DENIED", "STOPS", "Context", "without_cues"]

STOPS = {".", ";", "!", "?", "\n"}
LIST_REACH = 80  # terms either side, which is a long review of systems
FAMILY_REACH = 20  # terms after a relative or a family heading that may still be about the family
BESIDE = ("side", "opposite:amount", "opposite:effect")  # the families that count next to the evidence too
INITIALS = 2  # letters: "F" is both female and fever
NEGATED = " negated"  # after a group's name
_START, _END = attrgetter("start"), attrgetter("end")


class Context:
    """One text, cut into terms once for all its evidence."""

    def __init__(self, text: str) -> None:
        self.terms = terms(text)
        self._words = [term.text for term in self.terms]
        self._stops = [-1] + [place for place, word in enumerate(self._words) if word in STOPS] + [len(self.terms)]
        self._others = [
            place for place, term in enumerate(self.terms) if term.tags.person or "family_heading" in term.tags.roles
        ]

    def statements(self, spans: Iterable[Sequence[int]]) -> list[list[slice]]:
        """The terms of sorted spans, by sentence. A piece that is only a cue is left out: whether the "no" of
        "no ... fever" reaches the fever is for the context to say."""
        found: list[list[slice]] = []
        for start, end in spans:
            piece = slice(bisect_right(self.terms, start, key=_END), bisect_left(self.terms, end, key=_START))
            if not without_cues(self.terms[piece]):
                continue
            if not found or self._sentence_end(found[-1][-1].stop) < piece.start:
                found.append([])
            found[-1].append(piece)
        return found

    def repeats(self, piece: slice) -> Iterator[slice]:
        """The other places at which the note names the finding in this piece."""
        name = [term.text for term in without_cues(self.terms[piece])]
        if len(name) > REACH or len(" ".join(name)) <= INITIALS or self._words.count(name[0]) == 1:
            return
        for place, word in enumerate(self._words):
            is_repeat = word == name[0] and self._words[place : place + len(name)] == name
            if is_repeat and not piece.start <= place < piece.stop:
                yield slice(place, place + len(name))

    def traits(self, statement: Sequence[slice], with_numbers: bool = True) -> set[str]:
        first, stop = statement[0].start, statement[-1].stop
        passage = self._passage(statement)
        before, after = neighbours(passage.before), neighbours(passage.after)
        traits = {self._polarity(passage, first), person(passage), *_groups(passage.own)}
        near = self.terms[first - len(before) : stop] + list(after)
        traits.update([group for group in _groups(near) if group.startswith(BESIDE)])
        if is_unsure(passage):
            traits.add(UNSURE)
        if PATIENT in traits and self._has_others_near(first, stop):
            traits.add(OTHERS_NEAR)
        if with_numbers:
            traits.update(f"number:{quantity}" for quantity in self._quantities(first - len(before), stop + 1))
        return traits

    def _passage(self, statement: Sequence[slice]) -> Passage:
        first, stop = statement[0].start, statement[-1].stop
        if self._words[stop : stop + 1] == ["?"]:  # its answer follows: "rash? No"
            stop += 1
        start, end = self._sentence_start(first), self._sentence_end(stop)
        return Passage(
            before=self.terms[max(start, first - LIST_REACH) : first][::-1],
            own=[term for piece in statement for term in self.terms[piece]],
            after=self.terms[stop : min(end, stop + LIST_REACH)],
        )

    def _polarity(self, passage: Passage, first: int) -> str:
        """A "denies" that ends the line above may be about that line or about this one."""
        read, start = polarity(passage), self._sentence_start(first)
        hanging = start > 1 and self._words[start - 1] == "\n" and "denies" in self.terms[start - 2].tags.roles
        return MIXED if read == AFFIRMED and hanging and start == first else read

    def _sentence_start(self, place: int) -> int:
        return self._stops[bisect_left(self._stops, place) - 1] + 1

    def _sentence_end(self, place: int) -> int:
        return self._stops[bisect_left(self._stops, place)]

    def _has_others_near(self, first: int, stop: int) -> bool:
        """In or just after the evidence, or shortly before it with no return to the patient in between."""
        count = bisect_left(self._others, min(self._sentence_end(stop), stop + REACH))
        if not count or self._others[count - 1] < first - FAMILY_REACH:
            return False
        since = self.terms[self._others[count - 1] : stop]
        return not any("heading" in term.tags.roles or "names_patient" in term.tags.roles for term in since)

    def _quantities(self, first: int, stop: int) -> Iterator[Quantity]:
        """Those that reach into these terms."""
        start = max(first - REACH, 0)
        for quantity, place in quantities(self.terms[start : stop + REACH]):
            if start + place.start < stop and first < start + place.stop:
                yield quantity


def _groups(line: Sequence[Term]) -> Iterator[str]:
    """A negated word has a group of its own: "not better" says neither better nor worse."""
    for place, term in enumerate(line):
        for group in term.tags.groups:
            negated = place > 0 and ("not" in line[place - 1].tags.roles or line[place - 1].text == "never")
            yield group + NEGATED if negated and group.startswith("opposite") else group
