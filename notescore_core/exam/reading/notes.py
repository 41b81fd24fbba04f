"""The students' notes, from the rows of a table or from a file each."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from notescore_core.errors import InputError
from notescore_core.exam.exam import EXPORTED, NOTES, SECTIONS, Reading
from notescore_core.exam.reading import note_rows
from notescore_core.exam.reading.cells import are_text, refuse_errors
from notescore_core.exam.reading.columns import NOTES_TABLE
from notescore_core.exam.reading.documents import document_text
from notescore_core.exam.reading.intake import Note, students
from notescore_core.exam.reading.layout import Layout
from notescore_core.exam.reading.names import Cases, clean_id, folded, id_within_case
from notescore_core.exam.reading.note_columns import NoteColumns, Slot, Slots
from notescore_core.exam.reading.problems import Problems, RowError, listed, shown
from notescore_core.exam.reading.sheets import sheet_of_frame
from notescore_core.exam.reading.sittings import joined, joined_rows, one_attempt_each
from notescore_core.exam.reading.tables import Table, TableReader
from notescore_core.exam.reading.typed import is_no_answer, without_html
from notescore_core.exam.reading.user_files import files_under, opening

# A carried column never takes a name that the score sheets, or the frames behind them, use.
_RESERVED = {
    *(*NOTES, SECTIONS, EXPORTED),
    *("student", "feature_key", "feature_num", "feature_text", "found", "confidence", "points", "max_points"),
    *("evidence", "location", "needs_review", "decided_by", "pending", "spans", "source", "fold", "*"),
}
_OPENING = 8  # words of a file's first note that `check` shows


@dataclass(frozen=True)
class NoteReader:
    layout: Layout
    rubric: pl.DataFrame
    cases: Cases
    problems: Problems

    def load(self, path: Path, sheet: str | None = None) -> list[Note]:
        if path.is_dir():
            with opening(path):
                return self.of_documents(files_under(path), path, path)
        chosen = self.layout.columns(NOTES_TABLE)
        columns = NoteColumns(self.rubric, self.cases, chosen)
        reader = TableReader(NOTES_TABLE, self.problems, chosen, self.cases, columns.spread, ("case_num", "pn_history"))
        notes = []
        for table in reader.read(path, sheet):
            table = note_rows.without_second_header(table)
            table = table if "student" in chosen else note_rows.with_student_settled(table)
            table = table if "section" in chosen else note_rows.with_section_settled(table, columns)
            slots = columns.find(table)
            table.describe({at: _meaning(table, at, slots) for at in table.other_columns})
            notes += self._of_table(note_rows.without_summaries(table, slots, self.cases), slots, columns)
        return self._finished(notes)

    def of_frame(self, frame: pl.DataFrame) -> list[Note]:
        """Every row is a note, and its text is plain: the caller's offsets are into it."""
        self.problems.readings.append(Reading("notes", "frame"))
        header, columns = frame.columns, NoteColumns(self.rubric, self.cases, {})
        roles = {name: at for at, name in enumerate(header) if name in ("pn_num", "case_num", "student")}
        slots = {at: Slot() for at, name in enumerate(header) if name == "pn_history"}
        sections = {at: columns.section(name) for at, name in enumerate(header)}
        slots = slots or {at: Slot(None, section) for at, section in sections.items() if section}
        if not slots or "case_num" not in roles:
            missing = "case_num" if slots else "pn_history"
            raise InputError(f"The notes have no column {missing!r}. Their columns are {listed(header)}.")
        sheet, numbers = sheet_of_frame(frame, "notes"), list(range(1, frame.height + 1))
        table = Table(sheet, header, roles, {}, numbers, sheet.rows[1:], "", self.problems)
        return self._of_table(table, slots, columns, html=False)

    def of_documents(self, files: Iterable[Path], root: Path, source: Path) -> list[Note]:
        self.problems.readings.append(Reading("notes", str(source)))
        notes = []
        for file in files:
            with self.problems.at(str(file)):
                text = document_text(file)
                notes.append(_note(str(file), *_identify(file, root, self.cases), _answer(text), text))
        return self._finished(notes)

    def _of_table(self, table: Table, slots: Slots, columns: NoteColumns, html: bool = True) -> list[Note]:
        carried, vague, by_case = _carried_columns(table, slots), note_rows.vague_student(table), defaultdict(list)
        for column, slot in slots.items():
            by_case[slot.case].append((slot.section or "", column))
        notes = []
        spelling: dict[str, str] = {}  # of each section
        records = table.records("pn_num", "student", "case_num", "attempt_num", "section")
        for row, (at, pn_num, student, case, attempt, section) in zip(table.rows, records, strict=True):
            student = "" if vague and student == "anonymous" else student
            owner, others = student, {name: row[column].strip() for name, column in carried.items()}
            if None not in by_case:  # the row's id is then not one note's; and it tells namesakes apart
                owner = (pn_num or student) if vague else (student or pn_num)
                student = owner if vague in ("name", "fullname") else student or owner
            own_id = pn_num if None in by_case and "pn_num" in table.roles else None
            with self.problems.at(where := table.where(at)):
                if "section" in table.roles and not section.strip():
                    raise RowError("the section is blank", "Fill it in on every row.")
                section = section and spelling.setdefault(folded(section), columns.section(section) or section.strip())
                for own_case, places in by_case.items():
                    parts = {name: _answer(without_html(row[at]) if html else row[at]) for name, at in places}
                    text, exported = parts.get("", ""), row[places[0][1]]
                    note = _note(where, own_id, owner, own_case or self.cases.named(case), text, exported)
                    note = note._replace(student=student and clean_id(student), carried=others, attempt=_nth(attempt))
                    notes.append((section, note if "" in parts else joined(note, parts)))
        return joined_rows(notes, self.problems) if "section" in table.roles else [note for _, note in notes]

    def _finished(self, notes: list[Note]) -> list[Note]:
        notes, read = (
            one_attempt_each(notes, self.layout["notes"].get("attempt"), self.problems),
            self.problems.readings[-1],
        )
        present = {(note.case, name) for note in notes for name, _, _ in note.sections}
        divided = {case for case, _ in present}
        for case, section in self.rubric.select("case_num", "section").drop_nulls().unique(maintain_order=True).rows():
            if case in divided and (case, section) not in present:
                what = f"no section {shown(section)} for case {shown(case)}, so the whole note can earn its items"
                remedy = "To confine them, give the section the same name in the rubric and in the notes."
                self.problems.warn(read.path, what, remedy)
        read.students = list(dict.fromkeys(filter(None, students(notes))))
        for note in (note for note in notes if read.students and not note.student):
            self.problems.warn(note.where, "the student is blank, so this note is graded alone", "Fill it in.")
        read.summary = f"Notes: {len(notes):,}."
        if first := next((note for note in notes if note.text.strip()), None):
            words = " ".join(first.text.split()[:_OPENING])[:80]
            read.summary += f" Note {first.pn_num}, on case {first.case}, begins {words!r}."
        return notes


def _meaning(table: Table, column: int, slots: Slots) -> str:
    if column not in slots:
        return "text that is not scored" if are_text(table.column(column)) else "copied to the grades"
    case, section = slots[column]
    return "pn_history" + (f" of case {case}" if case else "") + (f", section {section}" if section else "")


def _nth(attempt: str) -> int:
    return int(number[0]) if (number := re.search(r"\d{1,9}", attempt)) else 0


def _identify(file: Path, root: Path, cases: Cases) -> tuple[str | None, str, str]:
    """A file's note id (None to derive it), student and case, from its path."""
    stem, folder = file.stem, file.parent
    if case := cases.find(folder.name):
        return None, stem, case
    for gap in re.finditer(r"[-_ ]+", stem):
        if case := cases.find(stem[gap.end() :]):
            return None, stem[: gap.start()], case
    if len(cases.all) == 1 and folder == root:
        return stem, stem, cases.all[0]
    raise RowError(
        "its path names no case",
        f"Name it CASE/STUDENT or STUDENT_CASE, with one of the rubric's cases: {listed(cases.all)}.",
    )


def _answer(text: str) -> str:
    refuse_errors(text)
    return "" if text.strip() and is_no_answer(text) else text


def _note(where: str, pn_num: str | None, student: str, case: str, text: str, exported: str) -> Note:
    student = student and clean_id(student)
    pn_num = (student and id_within_case(student, case)) if pn_num is None else clean_id(pn_num)
    if not pn_num:
        remedy = 'Fill it in, or name another column with student = "its header" under [notes] in exam.toml.'
        raise RowError("the note's id or student is blank", remedy)
    return Note(where, pn_num, case, text, student, {}, exported=None if exported == text else exported)


def _carried_columns(table: Table, slots: Slots) -> dict[str, int]:
    also = "attempt_num", "student" if "pn_num" in table.roles and note_rows.vague_student(table) else ""
    kept = {*table.other_columns, *(at for role, at in table.roles.items() if role in also)}
    carried: dict[str, int] = {}
    for column in sorted(kept - slots.keys()):
        name = table.title(column)
        while name.lower() in _RESERVED | set(map(str.lower, carried)) or re.fullmatch(r"\^.*\$", name):
            name += " (notes)"
        carried[name] = column
    return carried
