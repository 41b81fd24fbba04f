"""An item's points, group, section and whether it is critical; and the rules that would contradict each other."""

import re
from collections import defaultdict
from typing import NamedTuple

from notescore_core.exam.reading.cells import NO, YES, as_number
from notescore_core.exam.reading.limits import MAX_POINTS
from notescore_core.exam.reading.names import clean_id, folded, words
from notescore_core.exam.reading.problems import Problems, RowError, shown

HOW_TO_WRITE_RULES = (
    'Rules go in the columns group, group_max and critical. "Any 2 of 3" is three 1-point items in one group with '
    "group_max 2. Partial credit is a 2-point and a 1-point item in one group with group_max 2. Write yes under "
    "critical for an item that a student must have, and negative points for a penalty."
)
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2},[0-9]{3}")


class Rule(NamedTuple):
    points: float
    group: str | None
    group_max: float | None
    section: str | None
    critical: bool


def read_rule(points: str, group: str, group_max: str, section: str, critical: str) -> Rule:
    is_critical = (answer := critical.strip().lower()) in {*YES, "x", "critical"}
    if not is_critical and answer not in {*NO, "", "-"}:
        raise RowError(f"critical is {shown(critical)}", "Write yes, or leave it blank.")
    cap = _points(group_max, "group_max is") if group_max.strip(" -") else None
    names = [clean_id(name) if name.strip(" -") else None for name in (group, section)]
    return Rule(_points(points.strip() or "1", "the points are"), names[0], cap, names[1], is_critical)


def _points(cell: str, what: str) -> float:
    if _THOUSANDS.fullmatch(cell.strip()):
        raise RowError(f"{what} {shown(cell)}, whose comma could mean two things", "Write 1.125, or 1000.")
    if (points := as_number(cell)) is None or abs(points) > MAX_POINTS:
        raise RowError(f"{what} {shown(cell)}", f"Write a number up to {MAX_POINTS:,}, such as 2, 0.5, 0,5 or -1.")
    return points


def settled_rules(items: list[tuple[str, str, Rule]], problems: Problems) -> list[Rule]:
    """From each item's row, case and rule: the rules with one spelling for a name, and a group's cap on every item."""
    sections: dict[str, str] = {}
    rules = [r._replace(section=r.section and sections.setdefault(folded(r.section), r.section)) for *_, r in items]
    groups: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for at, (where, case, rule) in enumerate(items):
        if rule.group:
            groups[case, *(words(rule.group) or [rule.group])].append(at)
        elif rule.group_max is not None:
            problems.error(where, "the item has a group_max but no group", "Name the group on each of its items.")
    for members in groups.values():
        where, _, first = items[members[0]]
        try:
            cap = _cap([rules[at] for at in members])
        except RowError as error:
            problems.error(where, f"the group {shown(first.group or '')} {error.args[0]}", error.args[1])
            continue
        if cap > round(sum(rules[at].points for at in members), 9):
            what = f"the items of the group {shown(first.group or '')} can't reach its group_max of {cap:g}"
            problems.warn(where, what, "They count for what they add up to. Check that none is missing from the group.")
        for at in members:
            rules[at] = rules[at]._replace(group=first.group, group_max=cap)
    return rules


def _cap(group: list[Rule]) -> float:
    caps = sorted({rule.group_max for rule in group if rule.group_max is not None})
    if not caps:
        raise RowError(
            "has no group_max",
            'Write the most that its items earn together. If the column is no rule, write group = "" under [rubric] '
            "in exam.toml.",
        )
    if len(caps) > 1 or caps[0] <= 0:
        raise RowError(f"has a group_max of {' and '.join(f'{cap:g}' for cap in caps)}", "Give it one, above 0.")
    if any(rule.points < 0 for rule in group):
        raise RowError("holds a penalty", "A cap limits what is earned. Take the penalty out of the group.")
    if len({rule.section for rule in group}) > 1:
        raise RowError("lies in two sections", "Give a group's items one section, so that subscores add up.")
    return caps[0]
