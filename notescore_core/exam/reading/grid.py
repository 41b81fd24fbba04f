"""Marks with a column for each item, student or rater, unfolded into a row for each mark."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from notescore_core.exam.reading.cells import as_number
from notescore_core.exam.reading.columns import Candidates
from notescore_core.exam.reading.pairs import Pairs
from notescore_core.exam.reading.problems import Problems, listed
from notescore_core.exam.reading.tables import Table

_ANSWERS = {"found", "points", "location", "annotation", "start", "end"}
_RATER = re.compile(r"(rater|marker|grader|examiner|assessor)\W*\w+", re.IGNORECASE)


@dataclass(frozen=True)
class Grid:
    pairs: Pairs
    problems: Problems

    def spread(self, header: list[str], candidates: Candidates) -> Iterable[str]:
        role, columns = self._across(header, {role: columns[0] for role, columns in candidates.items()})
        return (role, "found") if columns else ()

    def unfolded(self, table: Table) -> Table:
        role, columns = self._across(table.header, table.roles)
        if not columns:
            table.describe(self.problems, {})
            return table
        table = replace(table, roles={name: at for name, at in table.roles.items() if name not in _ANSWERS})
        # Ones and zeros say found and absent. Any other number shows that the grid holds points.
        values = {as_number(row[at]) for row in table.rows for at in columns}
        answer = "found" if values <= {None, 0, 1} else "points"
        table.describe(self.problems, dict.fromkeys(columns, f"{answer}, a column for each {role}"))
        if unread := [table.title(at) for at in table.other_columns if at not in columns]:
            remedy = "If they hold marks, head each with its item's wording or number, or with its student's id."
            self.problems.warn(table.sheet.place, f"the columns {listed(unread)} are not read", remedy)
        kept = {name: at for at, name in enumerate([*table.roles, role, answer])}
        rows = [
            [*(row[at] for at in table.roles.values()), table.header[column], row[column]]
            for row in table.rows
            for column in columns
        ]
        numbers = [at for at in table.numbers for _ in columns]
        return replace(table, header=[""] * len(kept), roles=kept, numbers=numbers, rows=rows)

    def _across(self, header: list[str], roles: dict[str, int]) -> tuple[str, list[int]]:
        """The role that the table has no column for, and the columns that are headed with its values."""
        names_one: Callable[[str], object]
        if "feature_num" not in roles and not roles.keys() & {"location", "annotation"}:
            role, names_one = "feature_num", self.pairs.is_item
        elif not roles.keys() & {"pn_num", "student", "id"}:
            role, names_one = "student", self.pairs.is_student
        elif not roles.keys() & _ANSWERS:
            role, names_one = "rater", _RATER.fullmatch
        else:
            return "", []
        others = ((at, name.strip()) for at, name in enumerate(header) if at not in roles.values())
        return role, [at for at, name in others if 0 < len(name) < 2000 and name[0] != "#" and names_one(name)]
