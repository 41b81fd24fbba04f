"""Reads the words around a piece of evidence, and sums up what they say as traits such as "person:father"."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence

from notescore_core.statements.quantities import Quantity, quantities
from notescore_core.statements.vocabulary import Term, terms

STOPS = {".", ";", "!", "?", "\n"}
REACH = 6  # terms: how far a cue carries with no list to carry it. Some notes have no punctuation at all.
LIST_REACH = 40
CLOSE = 2  # terms between a denial and what it surely denies
NEIGHBOURS = 2  # terms either side, in which a model may have left a side or a number unmarked
BESIDE = ("side", "opposite:amount", "opposite:effect")  # the families that count among those
INITIALS = 2  # letters: "F" is both female and fever
DENIALS = {"denies", "no"}
AFFIRMING = {"yes", "habits", "patient"}
NEGATIONS = {*DENIALS, "not"}

# Polarities
DENIED = "polarity:denied"  # by a cue outside the evidence
OPENS_DENIED = "polarity:opens denied"  # "no appetite"
MIXED = "polarity:mixed"  # a negative word within it, or a list that may have ended: it could be either
AFFIRMED = "polarity:affirmed"
UNSURE = "certainty:unsure"
PATIENT = "person:patient"
NEGATED = " negated"  # after a group's name


class Context:
    """One text, cut into terms once for all its evidence."""

    def __init__(self, text: str) -> None:
        self.terms = terms(text)
        self._words = [term.text for term in self.terms]
        self._starts = [term.start for term in self.terms]
        self._ends = [term.end for term in self.terms]

    def statements(self, spans: Iterable[Sequence[int]]) -> list[list[slice]]:
        """The terms of sorted spans, by sentence. A piece that is only a cue is left out: whether the "no" of
        "no ... fever" reaches the fever is for the context to say."""
        found: list[list[slice]] = []
        for start, end in spans:
            piece = slice(bisect_right(self._ends, start), bisect_left(self._starts, end))
            if not without_cues(self.terms[piece]):
                continue
            if not found or STOPS.intersection(self._words[found[-1][-1].stop : piece.start]):
                found.append([])
            found[-1].append(piece)
        return found

    def repeats(self, piece: slice) -> Iterator[slice]:
        """The other places at which the note names the finding in this piece."""
        name = [term.text for term in without_cues(self.terms[piece])]
        if len(" ".join(name)) > INITIALS and self._words.count(name[0]) > 1:
            for place in range(len(self._words)):
                if self._words[place : place + len(name)] == name and not piece.start <= place < piece.stop:
                    yield slice(place, place + len(name))

    def traits(self, statement: Sequence[slice], with_numbers: bool = True) -> set[str]:
        first, stop = statement[0].start, statement[-1].stop
        own = [term for piece in statement for term in self.terms[piece]]
        before = list(_within_sentence(reversed(self.terms[max(first - LIST_REACH, 0) : first])))
        following = self.terms[stop : stop + LIST_REACH]
        after = list(_within_sentence(following[bool(following) and following[0].text == "?" :]))
        near = [*reversed(_neighbours(before)), *self.terms[first:stop], *_neighbours(after)]
        numbers = self._quantities(first - len(_neighbours(before)), stop + 1) if with_numbers else ()
        return {
            _polarity(before, own, after),
            f"person:{_person(before, own, after) or self._under_heading(first)}",
            *([UNSURE] if _unsure(before, own, after) else []),
            *_groups(own),
            *(group for group in _groups(near) if group.startswith(BESIDE)),
            *(f"number:{quantity}" for quantity in numbers),
        }

    def _quantities(self, first: int, stop: int) -> Iterator[Quantity]:
        """Those that reach into these terms."""
        start = max(first - REACH, 0)
        for quantity, place in quantities(self.terms[start : stop + REACH]):
            if start + place.start < stop and first < start + place.stop:
                yield quantity

    def _under_heading(self, place: int) -> str:
        """A family history's heading holds to the end of its sentence."""
        for term in _within_sentence(reversed(self.terms[max(place - 2 * REACH, 0) : place])):
            if "family_heading" in term.tags.roles:
                return "family"
            if term.tags.roles & {"heading", "patient"}:
                break
        return "patient"


def without_cues(line: Sequence[Term]) -> Sequence[Term]:
    """The terms that name the finding: "fever" of "denies any fever" or of "fever: none"."""
    naming = [
        place
        for place, term in enumerate(line)
        if not (term.tags.roles & {*NEGATIONS, "links", "yes"} or term.text in ("any", "?"))
    ]
    return line[naming[0] : naming[-1] + 1] if naming else []


def _groups(line: Sequence[Term]) -> Iterator[str]:
    """A negated word has a group of its own: "not better" says neither better nor worse."""
    for earlier, term in zip([None, *line], line, strict=False):
        if not term.tags.groups:
            continue
        negated = earlier and ("not" in earlier.tags.roles or earlier.text == "never")
        yield from (
            group + NEGATED if negated and group.startswith("opposite") else group for group in term.tags.groups
        )


def _within_sentence(outwards: Iterable[Term]) -> Iterator[Term]:
    for term in outwards:
        if term.text in STOPS:
            return
        yield term


def _within_clause(outwards: Sequence[Term]) -> list[Term]:
    """As far as a cue could reach from: along a list, or a few words."""
    clause, since_comma = [], 0
    for term in outwards:
        if "turn" in term.tags.roles or term.text == ")":
            break
        since_comma = 0 if term.text == "," or "joins" in term.tags.roles else since_comma + 1
        if since_comma > REACH:
            break
        clause.append(term)
    return clause


def _before_comma(outwards: Sequence[Term]) -> Sequence[Term]:
    for place, term in enumerate(outwards):
        if term.text == ",":
            return outwards[:place]
    return outwards


def _neighbours(outwards: Sequence[Term]) -> Sequence[Term]:
    return _before_comma(outwards[:NEIGHBOURS])


def _polarity(before: Sequence[Term], own: Sequence[Term], after: Sequence[Term]) -> str:
    if own[0].tags.roles & DENIALS:
        return OPENS_DENIED
    if before and before[0].tags.roles & DENIALS:
        return DENIED
    if any(term.tags.roles & {*NEGATIONS, "soft"} for term in own) or _minus(before, own, after):
        return MIXED
    if _denied_after(after):
        return DENIED
    if own[0].tags.roles & {*AFFIRMING, "turn"} and not (before and before[0].tags.roles & NEGATIONS):
        return AFFIRMED
    polarity = _polarity_before(before, after)
    softened = any(term.tags.roles & {"soft", "not"} for term in (*_neighbours(before), *_before_comma(after)[:3]))
    closing = [term for term in after if term.text != ")"][-1:]  # "fever, cough (all denied)"
    trailed = any(term.tags.roles & DENIALS for term in (*closing, *after[:1]) if term in closing or "-" in term.text)
    return MIXED if polarity == AFFIRMED and (softened or trailed) else polarity


def _minus(before: Sequence[Term], own: Sequence[Term], after: Sequence[Term]) -> bool:
    """As in "-CP", "0 CP" and "°CP". The same signs are bullets and degrees."""
    signs = ("-", "–", "0", "°")
    ends = [*before[:1], own[0], own[-1], *(after[:1] if len(_before_comma(after)) == 1 else [])]
    return any(term.text in signs for term in ends)


def _polarity_before(before: Sequence[Term], after: Sequence[Term]) -> str:
    """By the nearest denial, unless a statement of its own has begun since."""
    between: list[str] = []
    for place, term in enumerate(before):
        if term.tags.roles & NEGATIONS:
            if "," not in between:
                sure = place <= CLOSE or "or" in between
            else:
                sure = "denies" in term.tags.roles or "or" in (*between, *(each.text for each in _within_clause(after)))
            if place < len(_within_clause(before)):
                return DENIED if sure else MIXED
            return MIXED if "," in between and term.tags.roles & DENIALS else AFFIRMED
        earlier = before[place + 1 : place + 2]
        negated = any(each.tags.roles & NEGATIONS for each in earlier)  # "never had"
        opens = all(each.text in (",", "and") for each in earlier)
        # Inside an earlier entry, as in "denies pain when he is tired, fever", these words end nothing.
        ends = term.tags.roles & {*AFFIRMING, "turn", "heading"} and not negated and (opens or "," not in between)
        if ends or term.text == "but" or ("resumes" in term.tags.roles and opens):
            break
        between.append(term.text)
    return AFFIRMED


def _denied_after(after: Sequence[Term]) -> bool:
    """As in "fever: none" and "cough was denied", where the cue has nothing after it to deny."""
    words = [term for term in _before_comma(after) if not term.tags.roles & {"links", "patient", "yes"}]
    if not words:
        return False
    return words[0].text == "absent" or (
        bool(words[0].tags.roles & NEGATIONS) and [term.text for term in words[1:]] in ([], ["present"], ["at", "all"])
    )


def _unsure(before: Sequence[Term], own: Sequence[Term], after: Sequence[Term]) -> bool:
    clause = _within_clause(before)
    for place, term in enumerate(clause):
        if term.tags.roles & {"doubts", "unasked"}:
            # "Diet not asked, smokes": that cue has been spent on what came before it.
            spent = "unasked" in term.tags.roles and place and clause[place - 1].text == ","
            if not spent:
                return True
    ahead = _before_comma(_within_clause(after))
    return any("unasked" in term.tags.roles for term in (*own, *ahead)) or "doubts" in own[0].tags.roles


def _person(before: Sequence[Term], own: Sequence[Term], after: Sequence[Term]) -> str | None:
    """Who the statement is about, if its own sentence names somebody other than the patient."""
    line = [*reversed(_before_comma(_within_clause(before))), *own]
    first = len(line) - len(own)
    subjects = [place for place in range(len(line)) if _is_subject(line, place, place == first)]
    if inside := [place for place in subjects if place >= first]:
        named = [line[place].tags.person for place in inside]
        return next((person for person in named if person != "family"), "family")
    ahead = [term for term in _before_comma(after)[:4] if term.text not in ("his", "her", "their", "the")]
    if ahead and ahead[0].tags.person and _describes(own) and "of" not in (term.text for term in ahead[1:2]):
        return ahead[0].tags.person  # "her 23 year old roommate", but not "a 45 yo mother of two"
    if len(ahead) > 1 and (ahead[0].text == "in" or "links" in ahead[0].tags.roles) and ahead[1].tags.person:
        return ahead[1].tags.person
    if subjects and not any("patient" in term.tags.roles for term in line[subjects[-1] : first + 1]):
        return line[subjects[-1]].tags.person
    return None


def _describes(own: Sequence[Term]) -> bool:
    return own[-1].text == "old" or own[-1].tags.unit == "year" or any("sex" in group for group in own[-1].tags.groups)


def _is_subject(line: Sequence[Term], place: int, opens_evidence: bool) -> bool:
    if not line[place].tags.person:
        return False
    earlier = [term for term in line[max(place - 2, 0) : place] if term.text not in ("his", "her", "a", "the", "their")]
    company = bool(earlier) and not opens_evidence and "company" in earlier[-1].tags.roles
    return not company and not any("witnesses" in term.tags.roles for term in line[place + 1 : place + 3])
