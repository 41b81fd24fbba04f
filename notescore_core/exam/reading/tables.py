"""Finds the table in a sheet: its header under any title rows, its columns, and its rows."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mode

from notescore_core.errors import InputError
from notescore_core.exam.reading.columns import Kind
from notescore_core.exam.reading.names import Cases, folded
from notescore_core.exam.reading.problems import Problems, listed
from notescore_core.exam.reading.sheets import TOP_ROWS, Sheet, read_sheets


@dataclass(frozen=True)
class Table:
    sheet: Sheet
    header: list[str]
    roles: dict[str, int]  # role -> column
    numbers: list[int]  # of the rows, as a spreadsheet shows them
    rows: list[list[str]]  # none narrower than the header
    case_columns: dict[int, str]  # column -> case, where each case's notes have a column

    def where(self, number: int) -> str:
        return f"{self.sheet.place}, row {number}"

    def cells(self, role: str) -> list[str]:
        """A role's column; blank where the table lacks it, except that a sheet's name stands in for the case."""
        if role in self.roles:
            column = self.roles[role]
            return [row[column] for row in self.rows]
        return [(self.sheet.name or "") if role == "case_num" else ""] * len(self.rows)

    def records(self, *roles: str) -> Iterator[tuple]:
        """Each row's number, then its cells for these roles."""
        return zip(self.numbers, *map(self.cells, roles), strict=True)

    @property
    def other_columns(self) -> list[int]:
        used = {*self.roles.values(), *self.case_columns}
        spare = (at for at in range(len(self.header)) if at not in used)
        return [at for at in spare if self.header[at] or any(row[at].strip() for row in self.rows)]


@dataclass(frozen=True)
class TableReader:
    kind: Kind
    problems: Problems
    chosen: Mapping[str, str] = field(default_factory=dict)  # role -> header, from exam.toml
    cases: Cases | None = None  # None while the rubric itself is read

    def read(self, path: Path, only_sheet: str | None = None) -> list[Table]:
        sheets = read_sheets(path, self._score)
        if only_sheet is not None:
            names = [sheet.name for sheet in sheets if sheet.name]
            sheets = [sheet for sheet in sheets if folded(sheet.name or "") == folded(only_sheet)]
            if not sheets:
                raise InputError(
                    f"{path}: has no sheet {only_sheet!r} (its sheets: {listed(names) or 'none'}). "
                    f"Correct `sheet` under [{self.kind.section}] in exam.toml."
                )
        sheets = [sheet for sheet in sheets if any(map(_filled, sheet.rows))]
        if not sheets:
            raise InputError(f"{path}: the file is empty. It needs a header row, and rows under it.")
        if len(sheets) == 1:
            return [self.table(sheets[0])]
        kept = [sheet for sheet in sheets if not sheet.hidden and self._holds_a_table(sheet)]
        kept = kept or [max(sheets, key=lambda sheet: (not sheet.hidden, len(sheet.rows)))]
        for sheet in sheets:
            if sheet not in kept:
                why = "it is hidden" if sheet.hidden else "it lacks this table's headers"
                remedy = "If its rows belong to the table, show the sheet and give it the same headers as the others."
                self.problems.warn(sheet.place, f"not read, because {why}", remedy)
        return [self.table(sheet, among_several=len(kept) > 1) for sheet in kept]

    def table(self, sheet: Sheet, among_several: bool = False) -> Table:
        named = among_several if self.cases is None else self._named_after_case(sheet)
        at = self._header_row(sheet, named)
        header = [" ".join(cell.split()) for cell in sheet.rows[at]]
        candidates, case_columns = self._columns(header)
        if missing := self._missing(header, named):
            raise InputError(self._explain_missing(sheet, header, missing))
        for role, columns in candidates.items():
            if len(columns) > 1:
                raise InputError(
                    f"{sheet.place}: the columns {listed(header[column] for column in columns)} could each be {role}. "
                    f"Rename all but one{self._settings_for({role: header[columns[0]]})}"
                )
        roles = {role: columns[0] for role, columns in candidates.items()}
        least = 1 + max(roles.get("case_num", 0), roles.get("pn_history", 0))  # blank cells after these may be left off
        return Table(sheet, header, roles, *self._body(sheet, at, least), case_columns)

    def _columns(self, header: list[str]) -> tuple[dict[str, list[int]], dict[int, str]]:
        candidates = self.kind.candidates(header, self.chosen)
        if not self.cases or "pn_history" not in self.kind.headers or "case_num" in candidates:
            return candidates, {}
        case_columns = {at: case for at, cell in enumerate(header) if (case := self.cases.find(cell))}
        if case_columns:
            candidates.pop("pn_history", None)
        return candidates, case_columns

    def _score(self, row: list[str]) -> int:
        candidates, case_columns = self._columns([cell[:100] for cell in row])
        return len(candidates) + bool(candidates and case_columns)

    def _missing(self, header: list[str], case_is_known: bool) -> list[str]:
        candidates, case_columns = self._columns([cell[:100] for cell in header])
        have = {*candidates, *(["case_num"] if case_is_known else [])}
        have.update(["case_num", "pn_history"] if case_columns else [])
        needs = [*((role,) for role, name in self.chosen.items() if name), *self.kind.needs]
        return list(dict.fromkeys(group[0] for group in needs if have.isdisjoint(group)))

    def _header_row(self, sheet: Sheet, case_is_known: bool) -> int:
        """The first row that has every column needed, else the one most like a header."""
        if sheet.first_row == 0:
            return 0
        top = [at for at, row in enumerate(sheet.rows[: TOP_ROWS * 20]) if _filled(row)][:TOP_ROWS] or [0]
        for at in top:
            if not self._missing(sheet.rows[at], case_is_known):
                return at
        return max(top, key=lambda at: (self._score(sheet.rows[at]), sum(map(_could_be_a_header, sheet.rows[at]))))

    def _named_after_case(self, sheet: Sheet) -> bool:
        return bool(self.cases and sheet.name and self.cases.find(sheet.name))

    def _holds_a_table(self, sheet: Sheet) -> bool:
        return self._named_after_case(sheet) or not self._missing(sheet.rows[self._header_row(sheet, True)], True)

    def _body(self, sheet: Sheet, at: int, least: int) -> tuple[list[int], list[list[str]]]:
        """The rows under the header. One with too many cells, or fewer than `least`, was split in the wrong places."""
        header, below = sheet.rows[at], sheet.rows[at + 1 :]
        width = len(header)
        usual = mode([width, *map(len, filter(None, below))])  # exporters may end each row with a delimiter
        numbers, rows = [], []
        for number, row in enumerate(below, at + 1 + sheet.first_row):
            if row == header or not _filled(row):
                continue
            if len(row) == width or (least <= len(row) <= max(width, usual) and not _filled(row[width:])):
                numbers.append(number)
                rows.append(row if len(row) >= width else row + [""] * (width - len(row)))
            else:
                self.problems.error(
                    f"{sheet.place}, row {number}",
                    f"the header has {width} cells and this row has {len(row)}",
                    "Put double quotes around a cell that holds the delimiter or a line break, or delete a stray row.",
                )
        return numbers, rows

    def _explain_missing(self, sheet: Sheet, header: list[str], missing: list[str]) -> str:
        groups = {group[0]: " or ".join(role for role in group if role != "item") for group in self.kind.needs}
        wanted = [
            f"{self.chosen[role]!r} ({role} in exam.toml)" if self.chosen.get(role) else groups[role]
            for role in missing
        ]
        start = f"{sheet.place}: no column for {'; '.join(wanted)}."
        if "case_num" in missing and sheet.name and self.cases:
            start += f" Nor is the sheet named after one of the rubric's cases ({listed(self.cases.all)})."
        if not self._score(header) and any(cell.isdigit() for cell in header):  # a row of data, which may hold a note
            return f"{start} The table seems to have no header row. Add one: {', '.join(groups)}."
        settings = self._settings_for(dict.fromkeys(missing, "your header"))
        return f"{start} The headers found are {listed(filter(None, header))}. Rename or add the column{settings}"

    def _settings_for(self, headers: dict[str, str]) -> str:
        if not self.kind.section:
            return "."
        lines = [f"[{self.kind.section}]", *(f"{role} = {json.dumps(name)}" for role, name in headers.items())]
        lines = [f"{line}  # or student, if it names the writer" if "pn_num =" in line else line for line in lines]
        return ", or say which it is in exam.toml, in the exam's folder:\n    " + "\n    ".join(lines)


def _could_be_a_header(cell: str) -> bool:
    return len(cell) <= 40 and any(map(str.isalpha, cell))


def _filled(row: list[str]) -> bool:
    return any(map(str.strip, row))
