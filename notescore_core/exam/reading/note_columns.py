"""Which columns of a table hold the notes: one, one for each case, or one for each section."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from notescore_core.errors import InputError
from notescore_core.exam.reading.cells import are_grades, are_text
from notescore_core.exam.reading.columns import Candidates, Chosen
from notescore_core.exam.reading.names import Cases, folded, words
from notescore_core.exam.reading.problems import listed, to_paste
from notescore_core.exam.reading.tables import Table

_PROSE = 80  # the mean length from which a column's cells look like whole notes


class Slot(NamedTuple):
    """What a column's header says about the text under it."""

    case: str | None = None
    section: str | None = None


Slots = dict[int, Slot]  # by column


class NoteColumns:
    def __init__(self, rubric: pl.DataFrame, cases: Cases, chosen: Chosen) -> None:
        self._cases, self._chosen = cases, chosen.get("pn_history")
        self._sections = {folded(section): section for section in rubric["section"].drop_nulls()}

    def section(self, name: str) -> str | None:
        """The rubric's spelling of a section."""
        return self._sections.get(folded(name))

    def spread(self, header: list[str], candidates: Candidates) -> Iterable[str]:
        slots = [self._slot(cell, "case_num" not in candidates) for cell in header if len(cell) < 2000]
        if any(slot.case for slot in slots):
            return "case_num", "pn_history"
        return ("pn_history",) if any(slot.section for slot in slots) and not self._chosen else ()

    def find(self, table: Table) -> Slots:
        """The columns that exam.toml names, or else those headed with a case, a section or a word such as Note."""
        given, by_case = table.several.get("pn_history", []), "case_num" not in table.roles
        if [folded(table.header[at]) for at in given] == ["pnhistory"] and (table.case or not by_case):
            return {given[0]: Slot()}
        usable = (at for at in table.other_columns if not are_grades(table.column(at)))
        spare = {at: self._slot(table.header[at], by_case) for at in usable}
        used = [at for at in given if at in spare]
        if not (self._chosen and given):
            used = [at for at in spare if spare[at].case] or [at for at in spare if spare[at].section] or used
        elif grades := [table.header[at] for at in given if at not in spare]:
            raise self._ask(table, f"the column {listed(grades)} holds grades, not notes", spare)
        slots = {at: spare[at] for at in used}
        if not slots:
            raise self._ask(table, "no column for pn_history", spare)
        if by_case and not table.case and not all(slot.case for slot in slots.values()):
            raise self._ask(table, "no column for case_num", spare)
        present = {slot.case for slot in slots.values()}
        if absent := [case for case in self._cases.all if present.isdisjoint((case, None))]:
            remedy = 'Head the column with its case, or write "its header" = "case" under [cases] in exam.toml.'
            table.warn(f"no column for the cases {listed(absent)}", remedy)
        if not (given and isinstance(self._chosen, list)):  # a list is the user's last word
            self._check_the_others(table, slots, spare, bool(absent))
        parts = Counter(slot.case for slot in slots.values())
        return {
            at: Slot(case, section or table.title(at) if parts[case] > 1 else None)
            for at, (case, section) in slots.items()
        }

    def _slot(self, header: str, by_case: bool) -> Slot:
        if section := self.section(header):
            return Slot(self._cases.find(header) if self._cases.is_other_name(header) else None, section)
        case, name = self._cases.find(header) if by_case else None, f" {' '.join(words(header))} "
        for section in self._sections.values() if by_case else ():  # as in "Station 1: History"
            rest = name.replace(f" {' '.join(words(section))} ", " ")
            if rest != name and (found := case or self._cases.find(rest)):
                return Slot(found, section)
        return Slot(case)

    def _check_the_others(self, table: Table, slots: Slots, spare: Slots, lacks_a_case: bool) -> None:
        """Stops where another column could be a note or a part of one. Any other running text is named."""
        counts = Counter(slots.values())
        if twins := [table.title(at) for at, slot in slots.items() if counts[slot] > 1]:
            raise self._ask(table, f"the columns {listed(twins)} could each be pn_history", spare)
        to_beat = 0 if lacks_a_case else max(sum(map(len, table.column(at))) for at in slots)
        for at in (at for at in _likely(table, spare) if at not in slots):
            title, length = listed([table.title(at)]), sum(map(len, table.column(at)))
            is_a_note = at in table.several.get("pn_history", ()) or length > _PROSE * len(table.rows)
            if self._sections or (is_a_note and length > to_beat):
                raise self._ask(table, f"the column {title} looks like notes", spare)
            remedy = "If students wrote it, add it to the list. To silence this, list the columns that are scored "
            remedy += to_paste("notes", {"pn_history": [table.header[at] for at in slots]})
            table.warn(f"the text under {title} is not scored", remedy)

    def _ask(self, table: Table, what: str, spare: Slots) -> InputError:
        start = f"{table.sheet.place}: {what}. The headers found are {listed(filter(None, table.header))}."
        likely = _likely(table, spare)
        unknown = [table.header[at] for at in likely if not spare[at].case]
        absent = [case for case in self._cases.all if case not in {spare[at].case for at in likely}]
        if "case_num" in table.roles or table.case or not absent:
            headers = [table.header[at] for at in likely if absent or spare[at].case or table.case]
            remedy = "Say which columns the students wrote, and take any other off the list, "
            return InputError(f"{start} {remedy}{to_paste('notes', {'pn_history': headers or 'your header'})}")
        if len(unknown) == len(absent):
            remedy = "If each column is a case, check that these pairs are right, and write them "
            return InputError(f"{start} {remedy}{to_paste('cases', dict(zip(unknown, absent, strict=True)))}")
        return InputError(
            f"{start} The rubric's cases are {listed(self._cases.all)}. If each has a column or a sheet, name it after "
            'its case, or write "its name" = "case" under [cases]. If a column names the case, say so '
            + to_paste("notes", {"case_num": "your header"})
        )


def _likely(table: Table, spare: Slots) -> list[int]:
    """The columns that students may have written, to judge by their cells or their headers."""
    headed = {*table.several.get("pn_history", ()), *(at for at in spare if spare[at].section)}
    return [at for at in spare if are_text(table.column(at)) or (at in headed and any(table.column(at)))]
