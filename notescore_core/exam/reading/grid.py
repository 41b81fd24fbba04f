"""Marks with a column for each item, student or rater, unfolded into a row for each mark."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from notescore_core.exam.reading.cells import NO, YES, as_number
from notescore_core.exam.reading.columns import Candidates
from notescore_core.exam.reading.names import is_total
from notescore_core.exam.reading.pairs import Pairs
from notescore_core.exam.reading.problems import listed
from notescore_core.exam.reading.tables import Table

_ANSWERS = {"found", "points", "location", "annotation", "start", "end"}
_RATER = re.compile(r"(rater|marker|grader|examiner|assessor)\W*\w+", re.IGNORECASE)


@dataclass(frozen=True)
class Grid:
    pairs: Pairs

    def spread(self, header: list[str], candidates: Candidates) -> Iterable[str]:
        role, columns = self._across(header, {role: columns[0] for role, columns in candidates.items()})
        return (role, "found") if columns else ()

    def unfolded(self, table: Table) -> Table:
        table = self._without_totals(table)
        role, columns = self._across(table.header, table.roles)
        table = table.lacking(*_ANSWERS) if columns else table
        # Ones and zeros say found and absent. Any other number shows that the grid holds points.
        answer = "found" if {as_number(row[at]) for row in table.rows for at in columns} <= {None, 0, 1} else "points"
        table.describe(dict.fromkeys(columns, f"{answer}, a column for each {role}"))
        if unread := [table.title(at) for at in table.other_columns if at not in columns and _has_marks(table, at)]:
            remedy = "If they hold marks, head each with its item, its student, or one of found, points, start and end."
            table.warn(f"the columns {listed(unread)} are not read", remedy)
        if not columns:
            return table
        kept = {name: at for at, name in enumerate([*table.roles, role, answer])}
        rows = [
            [*(row[at] for at in table.roles.values()), table.header[column], row[column]]
            for row in table.rows
            for column in columns
        ]
        numbers = [at for at in table.numbers for _ in columns]
        return replace(table, header=[""] * len(kept), roles=kept, numbers=numbers, rows=rows)

    def _without_totals(self, table: Table) -> Table:
        reasons: dict[int, str] = {}
        for role in table.roles.keys() & {"id", "pn_num", "student", "feature_num"}:
            names = {name for name in set(table.cells(role)) if not name[:1].isdigit() and is_total(name)}
            totals = {name for name in names if not (self.pairs.is_student(name) or self.pairs.is_item(name))}
            reasons |= {number: "it is a total" for number, name in table.records(role) if name in totals}
        return table.without(dict(sorted(reasons.items())))

    def _across(self, header: list[str], roles: dict[str, int]) -> tuple[str, list[int]]:
        """The role that the table has no column for, and the columns that are headed with its values."""
        names_one: Callable[[str], object]
        if "feature_num" not in roles:
            role, names_one = "feature_num", self.pairs.is_item
        elif not roles.keys() & {"pn_num", "student", "id"}:
            role, names_one = "student", self.pairs.is_student
        elif not roles.keys() & _ANSWERS:
            role, names_one = "rater", _RATER.fullmatch
        else:
            return "", []
        others = ((at, name.strip()) for at, name in enumerate(header) if at not in roles.values())
        return role, [at for at, name in others if 0 < len(name) < 2000 and name[0] != "#" and names_one(name)]


def _has_marks(table: Table, column: int) -> bool:
    return any(as_number(cell) is not None or cell.lower() in YES | NO for cell in set(table.column(column)))
