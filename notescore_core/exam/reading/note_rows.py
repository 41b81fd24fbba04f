"""Which rows of a table hold notes, whose they are, and whether each is a whole note or a section of one."""

import re
from dataclasses import replace

from notescore_core.exam.reading.cells import is_figure
from notescore_core.exam.reading.columns import VAGUE_STUDENT
from notescore_core.exam.reading.names import Cases, folded, is_total, student_key
from notescore_core.exam.reading.note_columns import NoteColumns, Slots
from notescore_core.exam.reading.tables import Table
from notescore_core.exam.reading.typed import is_no_answer

_QUESTION = re.compile(r"\b(your|student (id|number))\b", re.IGNORECASE)  # that asks who the student is
_NOBODY = re.compile(r"\s*$|an[oó]n[iy]m\w*$", re.IGNORECASE)
_SHORT = 40  # characters; a row with more under a note's header is never taken for a total


def without_second_header(table: Table) -> Table:
    """Survey tools put the questions, and then their own ids for them, in rows under the header."""
    names, below, count = [*map(folded, table.header)], table.rows[1:20], 0
    figures = [at for at in range(len(table.header)) if below and all(is_figure(row[at]) for row in below)]
    for at, (row, student) in enumerate(zip(table.rows[:2], table.cells("student"), strict=False), 1):
        echoes = sum(name.isalpha() and name == folded(cell) for name, cell in zip(names, row, strict=False))
        translates = len(figures) > 1 and figures[0] == 0 and all(re.fullmatch(r"\D{3,}", row[c]) for c in figures)
        if echoes > 1 or translates or _QUESTION.search(student) or "ImportId" in row[0]:
            count = at
    return table.without(dict.fromkeys(table.numbers[:count], "it is part of the header"))


def without_summaries(table: Table, slots: Slots, cases: Cases) -> Table:
    reasons = {}
    for row, (number, pn_num, student, case) in zip(
        table.rows, table.records("pn_num", "student", "case_num"), strict=True
    ):
        who, cells = f"{pn_num} {student}".strip(), [row[column] for column in slots]
        if any(len(cell) >= _SHORT for cell in cells):
            continue
        counts = all(map(is_figure, cells)) and not re.search(r"[\d@]", who)  # under a word, in whatever language
        if counts or is_total(who) or (is_total(case) and not cases.find(case)):
            reasons[number] = "it is a total"
        elif all(map(is_no_answer, cells)) and not (who and (case.strip() or "case_num" not in table.roles)):
            reasons[number] = "it has no note, and no student or no case"
    return table.without(reasons)


def vague_student(table: Table) -> str:
    """The header of the students' column, if it is one such as Email or Name."""
    header = folded(table.header[table.roles["student"]]) if "student" in table.roles else ""
    return header if header in " ".join(VAGUE_STUDENT).split() else ""


def with_student_settled(table: Table) -> Table:
    """A form numbers its rows under ID, and may have nobody under Email. Then another column may name the student."""
    if "pn_num" not in table.roles or folded(table.header[table.roles["pn_num"]]) != "id":
        return table
    if "student" in table.roles and not all(map(_NOBODY.match, table.cells("student"))):
        return table
    for at in table.other_columns if "case_num" in table.roles else ():
        names = list(map(student_key, table.column(at)))
        if 1 < len(set(names)) < len(names) == len(set(zip(names, table.cells("case_num"), strict=True))):
            raise table.could_be("notes", "student", at, "each note is to be graded alone")
    return table.lacking("student")


def with_section_settled(table: Table, columns: NoteColumns) -> Table:
    """A column headed Section names a part of the note in some exports, and the student's class in others."""
    plain = table.lacking("section")
    for at in plain.other_columns:
        names = set(table.column(at))
        if len(names) < 20 and 2 * sum(bool(columns.section(name)) for name in names) > len(names):
            return replace(table, roles=plain.roles | {"section": at})
    rows = {
        row[1:] for row in table.records("student" if "student" in table.roles else "pn_num", "case_num", "section")
    }
    return table if 2 * len(rows) >= 3 * len({row[:2] for row in rows}) else plain  # most notes have several rows
