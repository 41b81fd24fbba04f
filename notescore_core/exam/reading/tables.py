"""Finds the table in a sheet: its header under any title rows, its columns, and its rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import mode

from notescore_core.errors import InputError
from notescore_core.exam.exam import Reading
from notescore_core.exam.reading.columns import SEVERAL, Candidates, Chosen, Kind
from notescore_core.exam.reading.names import Cases, folded
from notescore_core.exam.reading.problems import Problems, listed, to_paste
from notescore_core.exam.reading.sheets import TOP_ROWS, Sheet, read_delimited, read_parquet
from notescore_core.exam.reading.user_files import opening
from notescore_core.exam.reading.workbooks import read_workbook

DELIMITED = (".csv", ".tsv", ".txt")
TABLE_SUFFIXES = (*DELIMITED, ".xlsx", ".xlsm", ".parquet", ".xls", ".ods")  # the last two only to be refused by name


@dataclass(frozen=True)
class Table:
    sheet: Sheet
    header: list[str]
    roles: dict[str, int]  # role -> column
    several: Candidates  # the same, for the roles that may have more than one column
    numbers: list[int]  # of the rows, as a spreadsheet shows them
    rows: list[list[str]]  # none narrower than the header
    case: str  # of every row, if there is no column for it; else blank
    problems: Problems

    def where(self, number: int) -> str:
        return f"{self.sheet.place}, row {number}"

    def column(self, at: int) -> list[str]:
        return [row[at] for row in self.rows]

    def title(self, at: int) -> str:
        return self.header[at] or f"column {at + 1}"

    def cells(self, role: str) -> list[str]:
        """A role's column; blank where the table lacks it."""
        if role in self.roles:
            return self.column(self.roles[role])
        return [self.case if role == "case_num" else ""] * len(self.rows)

    def records(self, *roles: str) -> Iterator[tuple]:
        """Each row's number, then its cells for these roles."""
        return zip(self.numbers, *map(self.cells, roles), strict=True)

    @property
    def other_columns(self) -> list[int]:
        spare = (at for at in range(len(self.header)) if at not in self.roles.values())
        return [at for at in spare if self.header[at] or any(row[at].strip() for row in self.rows)]

    def warn(self, what: str, remedy: str) -> None:
        self.problems.warn(self.sheet.place, what, remedy)

    def could_be(self, section: str, role: str, column: int, otherwise: str) -> InputError:
        """For a table that may do without a role, but has a column that looks like it."""
        return InputError(
            f'{self.sheet.place}: no column for {role}. If {otherwise}, write {role} = "". If it is '
            f"{listed([self.title(column)])}, say so {to_paste(section, {role: self.header[column]})}"
        )

    def lacking(self, *roles: str) -> "Table":
        return replace(self, roles={role: at for role, at in self.roles.items() if role not in roles})

    def without(self, reasons: dict[int, str]) -> "Table":
        """Leaves out and names the rows of these numbers."""
        for number, why in reasons.items():
            self.problems.leave_out(self.where(number), why)
        rows = {number: row for number, row in zip(self.numbers, self.rows, strict=True) if number not in reasons}
        return replace(self, numbers=list(rows), rows=list(rows.values()))

    def describe(self, others: dict[int, str]) -> None:
        """Records what each column was taken for; `others` says it of those without a role."""
        meanings = dict.fromkeys(self.other_columns, "not read") | others | {at: r for r, at in self.roles.items()}
        self.problems.readings[-1].columns.update({self.title(at): meanings[at] for at in sorted(meanings)})


@dataclass(frozen=True)
class TableReader:
    kind: Kind
    problems: Problems
    chosen: Chosen = field(default_factory=dict)
    cases: Cases | None = None  # None while the rubric itself is read
    # The roles for which a header has columns of another sort: one for each case, say, or for each item.
    spread: Callable[[list[str], Candidates], Iterable[str]] = lambda header, candidates: ()
    later: tuple[str, ...] = ()  # roles that the caller looks for itself if they are missing

    def read(self, path: Path, only_sheet: str | None = None) -> list[Table]:
        self.problems.readings.append(Reading(self.kind.section, str(path)))
        sheets = self._sheets(path)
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
            return [self._table(sheets[0])]
        kept = [sheet for sheet in sheets if not sheet.hidden and self._holds_a_table(sheet)]
        kept = kept or [max(sheets, key=lambda sheet: (not sheet.hidden, len(sheet.rows)))]
        for sheet in sheets:
            if sheet not in kept:
                why = "it is hidden" if sheet.hidden else "it lacks this table's headers"
                remedy = "If its rows belong to the table, show the sheet and give it the same headers as the others."
                self.problems.warn(sheet.place, f"not read, because {why}", remedy)
        return [self._table(sheet, among_several=len(kept) > 1) for sheet in kept]

    def _sheets(self, path: Path) -> list[Sheet]:
        suffix = path.suffix.lower()
        with opening(path):
            if suffix in DELIMITED:
                return [read_delimited(path, self._score)]
            if suffix in (".xlsx", ".xlsm"):
                return read_workbook(path)
            if suffix == ".parquet":
                return [read_parquet(path)]
        raise InputError(f"{path}: this kind of file can't be read. Save it as .csv, .tsv, .xlsx or .parquet.")

    def _table(self, sheet: Sheet, among_several: bool = False) -> Table:
        if self.cases is None or self._named_after_case(sheet):
            case = sheet.name or "1"
        else:
            case = self.cases.all[0] if len(self.cases.all) == 1 and not among_several else ""
        at = self._header_row(sheet, bool(case))
        header = [" ".join(cell.split()) for cell in sheet.rows[at]]
        missing = self._missing(header, bool(case))
        if any(role not in self.later or self.chosen.get(role) for role in missing):
            raise InputError(self._explain_missing(sheet, header, missing))
        candidates = self.kind.candidates(header, self.chosen)
        several = {role: candidates.pop(role) for role in SEVERAL if role in candidates}
        for role, columns in candidates.items():
            if len(columns) > 1:
                raise InputError(
                    f"{sheet.place}: the columns {listed(header[column] for column in columns)} could each be {role}. "
                    f"Rename all but one{self._settings_for({role: header[columns[0]]})}"
                )
        roles = {role: columns[0] for role, columns in candidates.items()}
        for column, first, last in sheet.merged:
            if first > at and column != roles.get("points"):  # merged points may be each item's or all of theirs
                for row in filter(_filled, sheet.rows[first + 1 : last + 1]):
                    row[column : column + 1] = sheet.rows[first][column : column + 1]
        for number in (number for number in range(at) if _filled(sheet.rows[number])):
            self.problems.readings[-1].left_out.append(f"{sheet.place}, row {number + 1}: it is above the header")
        least = 1 + max([roles.get("case_num", 0), *several.get("pn_history", ())])  # later blanks may be left off
        return Table(sheet, header, roles, several, *self._body(sheet, at, least), case, self.problems)

    def _score(self, row: list[str]) -> int:
        candidates = self.kind.candidates(row, self.chosen)
        return len(candidates) + bool(candidates and self.spread(row, candidates))

    def _missing(self, header: list[str], case_is_known: bool) -> list[str]:
        candidates = self.kind.candidates(header, self.chosen)
        have = {*candidates, *(["case_num"] if case_is_known and not self.chosen.get("case_num") else [])}
        have.update(self.spread(header, candidates) if candidates else ())
        needs = [*((role,) for role, name in self.chosen.items() if name), *self.kind.needs]
        return list(dict.fromkeys(group[0] for group in needs if have.isdisjoint(group)))

    def _header_row(self, sheet: Sheet, case_is_known: bool) -> int:
        """The first row that has every column needed and two known ones, else the one most like a header."""
        if sheet.first_row == 0:
            return 0
        top = [at for at, row in enumerate(sheet.rows[: TOP_ROWS * 20]) if _filled(row)][:TOP_ROWS] or [0]
        for at in top:
            if not self._missing(sheet.rows[at], case_is_known) and self._score(sheet.rows[at]) > 1:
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
        if not self._score(header) and any(cell.isdigit() for cell in header):  # a row of data, which may hold a note
            return f"{start} The table seems to have no header row. Add one: {', '.join(groups)}."
        settings = self._settings_for({role.replace("pn_num", "student"): "your header" for role in missing})
        return f"{start} The headers found are {listed(filter(None, header))}. Rename or add the column{settings}"

    def _settings_for(self, headers: dict[str, str]) -> str:
        if not self.kind.section:
            return "."
        return f", or say which it is {to_paste(self.kind.section, headers)}"


def _could_be_a_header(cell: str) -> bool:
    return len(cell) <= 40 and any(map(str.isalpha, cell))


def _filled(row: list[str]) -> bool:
    return any(map(str.strip, row))
