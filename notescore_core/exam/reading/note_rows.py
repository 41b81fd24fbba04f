"""Which rows of a table hold notes, and whether each is a whole note or a section of one."""

import re
from dataclasses import replace

from notescore_core.exam.reading.cells import TOTAL_WORDS
from notescore_core.exam.reading.names import Cases, folded, words
from notescore_core.exam.reading.note_columns import NoteColumns, Slot
from notescore_core.exam.reading.problems import Problems
from notescore_core.exam.reading.tables import Table
from notescore_core.exam.reading.typed import is_no_answer

_SUMMARY_WORDS = TOTAL_WORDS | {"average", "mean", "median", "count", "possible"}
_QUESTION_WORDS = {"your", "id", "number", "name"}  # of a question that asks who the student is
_SHORT = 20  # characters; a row with more under a note's header is never taken for a total


def without_second_header(table: Table, problems: Problems) -> Table:
    """Survey tools put the questions, and then their own ids for them, in rows under the header."""
    count = 0
    for at, (row, student) in enumerate(zip(table.rows[:2], table.cells("student"), strict=False), 1):
        pairs = zip(map(folded, table.header), map(folded, row), strict=False)
        echoes = sum(name.isalpha() and name == cell for name, cell in pairs)
        asks = not _QUESTION_WORDS.isdisjoint(student.lower().split()) and not re.search(r"\d", student)
        if echoes > 1 or (asks and at == 1) or row[0].startswith('{"ImportId"'):
            count = at
    return _without(table, dict.fromkeys(table.numbers[:count], "it is part of the header"), problems)


def without_summaries(table: Table, slots: dict[int, Slot], cases: Cases, problems: Problems) -> Table:
    reasons, records = {}, table.records("pn_num", "student", "case_num")
    for row, (number, pn_num, student, case) in zip(table.rows, records, strict=True):
        if any(len(row[column]) >= _SHORT for column in slots):
            continue
        is_nobodys = not (pn_num + student).strip() or ("case_num" in table.roles and not case.strip())
        if _SUMMARY_WORDS.intersection(words(f"{pn_num} {student} {'' if cases.find(case) else case}")):
            reasons[number] = "it is a total"
        elif is_nobodys and all(is_no_answer(row[column]) for column in slots):
            reasons[number] = "it has no note, and no student or no case"
    return _without(table, reasons, problems)


def _without(table: Table, reasons: dict[int, str], problems: Problems) -> Table:
    for number, why in reasons.items():
        problems.leave_out(table.where(number), why)
    rows = {number: row for number, row in zip(table.numbers, table.rows, strict=True) if number not in reasons}
    return replace(table, numbers=list(rows), rows=list(rows.values()))


def with_section_settled(table: Table, columns: NoteColumns) -> Table:
    """A column headed Section names a part of the note in some exports, and the student's class in others."""
    roles = {role: at for role, at in table.roles.items() if role != "section"}
    for at in (at for at in range(len(table.header)) if at not in roles.values()):
        names = set(table.column(at))
        if len(names) < 20 and 2 * sum(bool(columns.section(name)) for name in names) > len(names):
            return replace(table, roles=roles | {"section": at})
    rows = {row[1:] for row in table.records("student" if "student" in roles else "pn_num", "case_num", "section")}
    has_several = len({row[:2] for row in rows}) < len(rows)  # some student, on one case
    return table if has_several else replace(table, roles=roles)
