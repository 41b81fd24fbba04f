"""Whether a note affirms a finding, denies it, or only wonders about it."""

from collections.abc import Sequence

from notescore_core.statements.passage import (
    Passage,
    before_comma,
    has_role,
    is_number,
    neighbours,
    parts_entries,
    within_clause,
)
from notescore_core.statements.vocabulary import Term

DENIED = "polarity:denied"  # by a cue outside the evidence, or after its subject
OPENS_DENIED = "polarity:opens denied"  # "no fever"
MIXED = "polarity:mixed"  # it could be either, so it conflicts with nothing
AFFIRMED = "polarity:affirmed"
UNSURE = "certainty:unsure"

# Roles in the vocabulary
DENIALS = {"denies", "no"}
NEGATIONS = {*DENIALS, "not"}
NEGATIVE_IN_FORM = {*NEGATIONS, "soft"}
CUES = {*NEGATIONS, "links", "yes"}
OPENERS = {"yes", "habits", "patient", "turn"}  # of a new statement

CLOSE = 2  # words between a denial and what it surely denies
MINUS = {"-", "–", "0", "°"}  # as in "-CP". The same signs are bullets and degrees.


def polarity(passage: Passage) -> str:
    before, own, after = passage
    if own[0].tags.roles & DENIALS:
        return MIXED if _is_a_need([*own[1:3], *after[:2]]) else OPENS_DENIED
    if has_role(before[:1], DENIALS):
        return MIXED if _is_a_need([*own[:2], *after[:1]]) else DENIED
    if has_role(own, NEGATIVE_IN_FORM) or _has_minus(passage):
        return DENIED if _relative_lacks(own) else MIXED
    if _denied_after(after):
        return DENIED
    if own[0].tags.roles & OPENERS and not has_role(before[:1], NEGATIONS):
        return AFFIRMED
    cue = _nearest_denial(before)
    if cue is not None:
        return DENIED if _surely_denies(passage, cue) else MIXED
    return MIXED if _may_be_denied(passage) else AFFIRMED


def is_unsure(passage: Passage) -> bool:
    """Whether it was not asked, or is only planned."""
    before, own, after = passage
    if "doubts" in own[0].tags.roles or has_role(own, {"unasked"}):
        return True
    if has_role(after, {"unasked"}) and has_role(before_comma(within_clause(after)), {"unasked"}):
        return True
    clause = within_clause(before) if has_role(before, {"doubts", "unasked"}) else ()
    for place, term in enumerate(clause):
        if term.text == "," and has_role(clause[:place][-1:], OPENERS):  # "unsure of the cause, has nausea"
            return False
        spent = place > 0 and clause[place - 1].text == ","  # on what came before it: "diet not asked, smokes"
        if "doubts" in term.tags.roles or ("unasked" in term.tags.roles and not spent):
            return True
    return False


def without_cues(line: Sequence[Term]) -> Sequence[Term]:
    """The terms that name the finding: "fever" of "denies any fever" or of "fever: none"."""
    naming = [place for place, term in enumerate(line) if not _is_cue(term)]
    return line[naming[0] : naming[-1] + 1] if naming else []


def stands_alone(line: Sequence[Term]) -> bool:
    """Whether it says too much to be an entry in a list of denials, as "LMP 6 weeks ago" and "father had MI" do."""
    return any(term.tags.person or is_number(term) or "yes" in term.tags.roles for term in line)


def _is_cue(term: Term) -> bool:
    return term.text in ("any", "?") or not (CUES.isdisjoint(term.tags.roles) or term.tags.groups)


def _is_a_need(denied: Sequence[Term]) -> bool:
    """To have "no appetite" is a complaint, while "no appetite loss" is a denial."""
    ends = len(denied) < 2 or denied[1].text in (",", "for", "in", "since", "x", "at", "and")
    return ends and has_role(denied[:1], {"needs"})


def _relative_lacks(own: Sequence[Term]) -> bool:
    """As in "father never had MI" and "mother does not have gout"."""
    said = [term for term in own if not term.tags.roles & {"yes", "links"} or term.text in ("have", "had")]
    if len(said) < 3 or not said[0].tags.person or any(term.text in (",", "but") for term in said):
        return False
    return has_role(said[1:2], DENIALS) or ("not" in said[1].tags.roles and said[2].text in ("have", "had"))


def _has_minus(passage: Passage) -> bool:
    before, own, after = passage
    ends = [*before[:1], own[0], own[-1]]
    if len(before_comma(after[:2])) == 1:
        ends.append(after[0])
    return not MINUS.isdisjoint([term.text for term in ends])


def _denied_after(after: Sequence[Term]) -> bool:
    """As in "fever: none" and "cough was denied", where the cue has nothing after it to deny."""
    for place, term in enumerate(after):
        if term.tags.roles & NEGATIONS:
            rest = [each.text for each in before_comma(after[place + 1 :]) if not each.tags.roles & {"links", "yes"}]
            return rest in ([], ["present"], ["at", "all"])
        if not term.tags.roles & {"links", "patient", "yes"}:
            return term.text == "absent"
    return False


def _nearest_denial(before: Sequence[Term]) -> int | None:
    """Its place, unless a new statement has begun since or it is out of reach."""
    in_earlier_entry = False
    for place, term in enumerate(before):
        if term.tags.roles & NEGATIONS:
            carries = "denies" in term.tags.roles or (in_earlier_entry and "no" in term.tags.roles)
            return place if carries or place < len(within_clause(before)) else None
        if term.tags.roles and _begins_statement(term, before[place + 1 : place + 2], in_earlier_entry):
            return None
        in_earlier_entry = in_earlier_entry or term.text in (",", "or", "nor")
    return None


def _begins_statement(term: Term, previous: Sequence[Term], in_earlier_entry: bool) -> bool:
    """Inside an earlier entry of a list, as in "denies pain when he is tired, fever", an opener begins nothing."""
    opens_entry = not previous or previous[0].text in (",", "and")
    if term.text == "but" or ("resumes" in term.tags.roles and opens_entry):
        return True
    if not term.tags.roles & {*OPENERS, "heading"} or has_role(previous, NEGATIONS):  # "never had"
        return False
    return opens_entry or not in_earlier_entry


def _surely_denies(passage: Passage, cue: int) -> bool:
    before, own, after = passage
    between = [term for term in before[:cue] if "fillers" not in term.tags.roles]
    words = [term.text for term in between]
    if not between:
        return True
    if cue >= len(within_clause(before)) or ":" in words[:-1] or words[0] in ("just", "only", "w /"):
        return False
    if "or" in words:
        return True
    if stands_alone(own) or _is_confirmed(after):
        return False
    in_list = sum(word in (",", "/") for word in words) > 1 and parts_entries(between[0]) and _ends_entry(after)
    if "," not in words:
        return len(between) <= CLOSE or in_list
    return in_list or "denies" in before[cue].tags.roles or any(term.text == "or" for term in within_clause(after))


def _is_confirmed(after: Sequence[Term]) -> bool:
    """As in "denies fever, nausea present" and "denies fever, nausea x2 days"."""
    return any(term.text in ("present", "( + )", "+", "x") for term in after[:1])


def _ends_entry(after: Sequence[Term]) -> bool:
    return not after or parts_entries(after[0])


def _may_be_denied(passage: Passage) -> bool:
    """As in "sleep is fine", "fever (-) today" and "fever, cough (all denied)"."""
    before, _, after = passage
    if has_role([*neighbours(before), *before_comma(after[:3])], {"soft", "not"}):
        return True
    if not has_role(after, DENIALS):
        return False
    closing = [term for term in after[-2:] if term.text != ")"][-1:]
    minus = [term for term in after[:1] if "-" in term.text]
    return has_role([*closing, *minus], DENIALS)
