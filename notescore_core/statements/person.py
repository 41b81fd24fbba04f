"""Whom a statement is about."""

from collections.abc import Sequence

from notescore_core.statements.passage import (
    REACH,
    Passage,
    before_comma,
    has_role,
    is_number,
    neighbours,
    within_clause,
)
from notescore_core.statements.vocabulary import Term, lists

PATIENT = "person:patient"
OTHERS_NEAR = "context:others"  # somebody else is named nearby, so PATIENT may be a misreading
DETERMINERS = ("his", "her", "their", "the", "a")


def person(passage: Passage) -> str:
    """The trait. It is the patient's unless the sentence says otherwise."""
    named = _named_within(passage) or _named_after(passage) or _named_before(passage) or _by_heading(passage.before)
    if named == "family":
        named = _by_initial(passage) or named
    return f"person:{named}" if named else PATIENT


def _named_within(passage: Passage) -> str | None:
    own = passage.own
    line = [*own, *passage.after[:2]]
    named = [term.tags.person for place, term in enumerate(own) if term.tags.person and _is_subject(line, place)]
    if not named:
        return None
    relatives = [each for each in named if each != "family"]  # "father" says more than "FH"
    return (relatives or named)[0]


def _named_after(passage: Passage) -> str | None:
    """As in "gout in her aunt", "gout (aunt)" and "her 23 year old roommate"."""
    ahead = [term for term in before_comma(passage.after[:4]) if term.text not in DETERMINERS]
    if not ahead:
        return None
    if ahead[0].tags.person and _describes_somebody(passage.own[-1]) and not _counts_children(ahead[1:]):
        return ahead[0].tags.person
    if len(ahead) > 1 and (ahead[0].text == "in" or "links" in ahead[0].tags.roles):
        return ahead[1].tags.person
    return None


def _named_before(passage: Passage) -> str | None:
    """The nearest subject in the clause, unless the patient has been named since."""
    clause = before_comma(passage.before)
    if not any(term.tags.person for term in clause):
        return None
    clause = within_clause(clause)
    line = [*reversed(clause), *passage.own[:2]]
    for place in reversed(range(len(clause))):
        if "patient" in line[place + 1].tags.roles:
            break
        if line[place].tags.person and _is_subject(line, place):
            return line[place].tags.person
    return None


def _by_heading(before: Sequence[Term]) -> str | None:
    for term in before[: 2 * REACH]:
        if "family_heading" in term.tags.roles:
            return "family"
        if "heading" in term.tags.roles or "patient" in term.tags.roles:
            break
    return None


def _by_initial(passage: Passage) -> str | None:
    """As in "FH: M - gout"."""
    initials = lists()["initials"]
    opening = [*passage.own[:3], *neighbours(passage.before)]
    return next((initials[term.text] for term in opening if term.text in initials), None)


def _is_subject(line: Sequence[Term], place: int) -> bool:
    """The person here may instead be company, a witness, the patient as a parent, or the "maternal" of an aunt."""
    earlier = [term for term in line[max(place - 2, 0) : place] if term.text not in DETERMINERS]
    later = line[place + 1 : place + 3]
    if has_role(earlier[-1:], {"company"}) or has_role(later, {"witnesses"}) or _counts_children(later):
        return False
    return not (later and later[0].tags.person)


def _describes_somebody(term: Term) -> bool:
    return term.text == "old" or term.tags.unit == "year" or any(":sex:" in group for group in term.tags.groups)


def _counts_children(later: Sequence[Term]) -> bool:
    """As after "mother" in "a 45 yo mother of two"."""
    return len(later) > 1 and later[0].text in ("of", "with") and is_number(later[1])
