"""Which columns of a table hold the notes: one, one for each case, or one for each section."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from notescore_core.errors import InputError
from notescore_core.exam.reading.cells import are_grades, are_text
from notescore_core.exam.reading.columns import Candidates, Chosen
from notescore_core.exam.reading.names import Cases, folded, words
from notescore_core.exam.reading.problems import Problems, listed, to_paste
from notescore_core.exam.reading.tables import Table

_PROSE = 80  # the mean length from which a column's cells look like whole notes


class Slot(NamedTuple):
    """What a column's header says about the text under it."""

    case: str | None = None
    section: str | None = None


class NoteColumns:
    def __init__(self, rubric: pl.DataFrame, cases: Cases, chosen: Chosen) -> None:
        self._cases, self._chosen = cases, chosen.get("pn_history")
        self._sections: list[str] = rubric["section"].drop_nulls().unique(maintain_order=True).to_list()

    def section(self, name: str) -> str | None:
        """The rubric's spelling of a section."""
        return next((section for section in self._sections if folded(section) == folded(name)), None)

    def spread(self, header: list[str], candidates: Candidates) -> Iterable[str]:
        slots = [self._slot(cell, "case_num" not in candidates) for cell in header if len(cell) < 2000]
        if any(slot.case for slot in slots):
            return "case_num", "pn_history"
        return ("pn_history",) if any(slot.section for slot in slots) and not self._chosen else ()

    def find(self, table: Table, problems: Problems) -> dict[int, Slot]:
        """Stops wherever another reading is possible, unless exam.toml has settled it."""
        given, by_case = table.several.get("pn_history", []), "case_num" not in table.roles
        spare = {at: self._slot(table.header[at], by_case) for at in table.other_columns}
        spare = {at: slot for at, slot in spare.items() if not are_grades(table.column(at))}
        standard = [folded(table.header[at]) for at in given] == ["pnhistory"]
        if standard or (given and self._chosen):
            if not standard and (grades := [table.header[at] for at in given if at not in spare]):
                raise self._ask(table, f"the column {listed(grades)} holds grades, not notes", spare)
            slots = {at: spare.get(at, Slot()) for at in given}
            if len(given) == 1:
                slots = {at: slot._replace(section=None) for at, slot in slots.items()}
        else:
            of_cases = {at: slot for at, slot in spare.items() if slot.case}
            of_sections = {at: slot for at, slot in spare.items() if slot.section}
            slots = of_cases or of_sections or {at: Slot() for at in given if at in spare}
        if not slots:
            raise self._ask(table, f"no column for pn_history{' as exam.toml names it' if self._chosen else ''}", spare)
        if by_case and not table.case and not all(slot.case for slot in slots.values()):
            raise self._ask(table, "no column for case_num", spare)
        unread = [at for at in spare if at not in slots and (are_text(table.column(at)) or at in given)]
        if not (standard or (given and isinstance(self._chosen, list))):
            self._refuse_doubts(table, slots, spare, unread)
            for at in (at for at in unread if are_text(table.column(at))):
                remedy = "If students wrote it, add it to the list. To silence this, list the columns that are scored "
                remedy += to_paste("notes", {"pn_history": [table.header[at] for at in slots]})
                problems.warn(table.sheet.place, f"the text under {listed([table.title(at)])} is not scored", remedy)
        if absent := self._absent_cases(slots):
            remedy = 'Head the column with its case, or write "its header" = "case" under [cases] in exam.toml.'
            problems.warn(table.sheet.place, f"no column for the cases {listed(absent)}", remedy)
        parts = Counter(slot.case for slot in slots.values())
        return {
            at: slot._replace(section=table.title(at)) if parts[slot.case] > 1 and not slot.section else slot
            for at, slot in slots.items()
        }

    def _slot(self, header: str, by_case: bool) -> Slot:
        if section := self.section(header):
            return Slot(self._cases.find(header) if self._cases.is_other_name(header) else None, section)
        case, name = self._cases.find(header) if by_case else None, f" {' '.join(words(header))} "
        for section in self._sections if by_case else ():  # as in "Station 1: History"
            rest = name.replace(f" {' '.join(words(section))} ", " ")
            if rest != name and (found := case or self._cases.find(rest)):
                return Slot(found, section)
        return Slot(case)

    def _absent_cases(self, slots: dict[int, Slot]) -> list[str]:
        present = {slot.case for slot in slots.values()}
        return [] if None in present else [case for case in self._cases.all if case not in present]

    def _refuse_doubts(self, table: Table, slots: dict[int, Slot], spare: dict[int, Slot], unread: list[int]) -> None:
        given = table.several.get("pn_history", [])
        named = {at for at in slots if self._cases.is_other_name(table.header[at]) or (self._chosen and at in given)}
        counts = Counter(slots.values())
        if twins := [at for at, slot in slots.items() if counts[slot] > 1 and (at not in named or not slot.case)]:
            raise self._ask(table, f"the columns {listed(map(table.title, twins))} could each be pn_history", spare)
        lengths = {at: sum(map(len, table.column(at))) for at in (*slots, *unread)}
        sections = {slot.section for slot in slots.values()} - {None}
        for at in (at for at in spare if at not in slots):
            prose = lengths.get(at, 0) > _PROSE * len(table.rows)
            longest = lengths.get(at, 0) > max(lengths[used] for used in slots)
            if (
                (spare[at].section and any(map(str.strip, table.column(at))))
                or (prose and self._absent_cases(slots))
                or (sections and at in unread and (at in given or not sections.issuperset(self._sections)))
                or (longest and (prose or at in given) and not named)
            ):
                raise self._ask(table, f"the column {listed([table.title(at)])} looks like notes", spare)

    def _ask(self, table: Table, what: str, spare: dict[int, Slot]) -> InputError:
        given = table.several.get("pn_history", [])
        likely = [at for at, slot in spare.items() if are_text(table.column(at)) or slot.section or at in given]
        start = f"{table.sheet.place}: {what}. The headers found are {listed(filter(None, table.header))}."
        headers = [table.header[at] for at in likely]
        if "case_num" in table.roles or table.case:
            return InputError(
                f"{start} Say which columns the students wrote, and take any other off the list, "
                + to_paste("notes", {"pn_history": headers or "your header"})
            )
        taken = {slot.case for slot in spare.values()}
        absent, unknown = [c for c in self._cases.all if c not in taken], [at for at in likely if not spare[at].case]
        if unknown and len(unknown) == len(absent):
            return InputError(
                f"{start} If each column is a case, check that these pairs are right, and write them "
                + to_paste("cases", {table.header[at]: case for at, case in zip(unknown, absent, strict=True)})
            )
        return InputError(
            f"{start} The rubric's cases are {listed(self._cases.all)}. If each has a column or a sheet, name it after "
            'its case, or write "its name" = "case" under [cases]. If a column names the case, say so '
            + to_paste("notes", {"case_num": "your header"})
        )
