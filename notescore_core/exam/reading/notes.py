"""The students' notes, from the rows of a table or from a file each."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from notescore_core.exam.exam import NOTES, SECTIONS, Reading
from notescore_core.exam.reading.cells import are_text, as_number, refuse_errors
from notescore_core.exam.reading.cohort import Note
from notescore_core.exam.reading.columns import NOTES_TABLE, VAGUE_STUDENT
from notescore_core.exam.reading.documents import document_text
from notescore_core.exam.reading.files import files_under, reading
from notescore_core.exam.reading.layout import Layout
from notescore_core.exam.reading.limits import MAX_NOTE_CHARACTERS
from notescore_core.exam.reading.names import Cases, clean_id, folded, id_within_case, student_key
from notescore_core.exam.reading.note_columns import NoteColumns, Slot
from notescore_core.exam.reading.note_rows import with_section_settled, without_second_header, without_summaries
from notescore_core.exam.reading.problems import Problems, RowError, listed, shown
from notescore_core.exam.reading.sheets import sheet_of_frame
from notescore_core.exam.reading.sittings import joined, joined_rows, one_attempt_each
from notescore_core.exam.reading.tables import Table, TableReader
from notescore_core.exam.reading.typed import is_no_answer, without_html

# A carried column never takes a name that the score sheets, or the frames behind them, use.
_RESERVED = {
    *(*NOTES, SECTIONS),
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
            with reading(path):
                return self.of_documents(files_under(path), path, path)
        chosen = self.layout.columns(NOTES_TABLE)
        columns = NoteColumns(self.rubric, self.cases, chosen)
        reader = TableReader(NOTES_TABLE, self.problems, chosen, self.cases, columns.spread, ("case_num", "pn_history"))
        notes = []
        for table in reader.read(path, sheet):
            table = without_second_header(table, self.problems)
            table = table if "section" in chosen else with_section_settled(table, columns)
            slots = columns.find(table, self.problems)
            self._describe(table, slots)
            notes += self._of_table(without_summaries(table, slots, self.cases, self.problems), slots, columns)
        return self._finished(notes)

    def of_frame(self, frame: pl.DataFrame) -> list[Note]:
        """Every row is a note, and its text is plain: the caller's offsets are into it."""
        self.problems.readings.append(Reading("notes", "frame"))
        exact = {role: role if role in frame.columns else "" for role in NOTES_TABLE.headers} | {"section": ""}
        columns = NoteColumns(self.rubric, self.cases, exact)
        reader = TableReader(NOTES_TABLE, self.problems, exact, self.cases, later=("pn_history",))
        table = reader.table(sheet_of_frame(frame, "notes"))
        slots = {at: Slot() for at in table.several.get("pn_history", ())}
        slots = slots or {
            at: Slot(None, name) for at in table.other_columns if (name := columns.section(table.header[at]))
        }
        return self._within_limit(self._of_table(table, slots, columns, html=False))

    def of_documents(self, files: Iterable[Path], root: Path, source: Path) -> list[Note]:
        self.problems.readings.append(Reading("notes", str(source)))
        notes = []
        for file in files:
            try:
                text = _answer(document_text(file))
                notes.append(_note(str(file), *_identify(file, root, self.cases), text, {}))
            except RowError as error:
                self.problems.error(str(file), *error.args)
        return self._finished(notes)

    def _of_table(self, table: Table, slots: dict[int, Slot], columns: NoteColumns, html: bool = True) -> list[Note]:
        carried, by_case = _carried_columns(table, slots), defaultdict(list)
        for column, slot in slots.items():
            by_case[slot.case].append((slot.section or "", column))
        notes, spelling = [], {}
        for row, (at, case, attempt, section), (pn_num, owner, student) in zip(
            table.rows, table.records("case_num", "attempt_num", "section"), _ids(table, slots), strict=True
        ):
            where, others = table.where(at), {name: row[column].strip() for name, column in carried.items()}
            try:
                if "section" in table.roles and not section.strip():
                    raise RowError("the section is blank", "Fill it in on every row.")
                section = section and spelling.setdefault(folded(section), columns.section(section) or section.strip())
                for own_case, places in by_case.items():
                    parts = {name: _answer(without_html(row[at]) if html else row[at]) for name, at in places}
                    note = _note(where, pn_num, owner, own_case or self.cases.named(case), parts.get("", ""), others)
                    note = note._replace(student=student and clean_id(student), attempt=as_number(attempt) or 0)
                    notes.append((section, note if "" in parts else joined(note, parts)))
            except RowError as error:
                self.problems.error(where, *error.args)
        return joined_rows(notes, self.problems) if "section" in table.roles else [note for _, note in notes]

    def _describe(self, table: Table, slots: dict[int, Slot]) -> None:
        others = {
            at: "text that is not scored" if are_text(table.column(at)) else "copied to the grades"
            for at in table.other_columns
        }
        for at, (case, section) in slots.items():
            others[at] = (
                "pn_history" + (f" of case {case}" if case else "") + (f", section {section}" if section else "")
            )
        table.describe(self.problems, others)

    def _within_limit(self, notes: list[Note]) -> list[Note]:
        for note in notes:
            if len(note.text) > MAX_NOTE_CHARACTERS:
                remedy = f"The limit is {MAX_NOTE_CHARACTERS:,}. Check that it is one note, and shorten it."
                self.problems.error(note.where, f"note {shown(note.pn_num)} has {len(note.text):,} characters", remedy)
        return notes

    def _finished(self, notes: list[Note]) -> list[Note]:
        notes = one_attempt_each(self._within_limit(notes), self.layout.attempt, self.problems)
        present = {(note.case, name) for note in notes for name, _, _ in note.sections}
        divided = {case for case, _ in present}
        for case, section in self.rubric.select("case_num", "section").drop_nulls().unique(maintain_order=True).rows():
            if case in divided and (case, section) not in present:
                what = f"no section {shown(section)} for case {shown(case)}, so the whole note can earn its items"
                remedy = "To confine them, give the section the same name in the rubric and in the notes."
                self.problems.warn(self.problems.readings[-1].path, what, remedy)
        read = self.problems.readings[-1]
        students: dict[str, str] = {}
        for note in filter(lambda note: note.student, notes):
            students.setdefault(student_key(note.student), note.student)
        read.students = list(students.values())
        read.summary = f"Notes: {len(notes):,}."
        if first := next((note for note in notes if note.text.strip()), None):
            opening = " ".join(first.text.split()[:_OPENING])[:80]
            read.summary += f" Note {first.pn_num}, on case {first.case}, begins {opening!r}."
        return notes


def _vague_student(table: Table) -> str:
    """The header of the students' column, if it is one such as Email or Name."""
    header = folded(table.header[table.roles["student"]]) if "student" in table.roles else ""
    return header if header in " ".join(VAGUE_STUDENT).split() else ""


def _ids(table: Table, slots: dict[int, Slot]) -> Iterator[tuple[str | None, str, str]]:
    """Each row's note id (None to derive one), what to derive it from, and its student."""
    vague = _vague_student(table)
    wide = any(slot.case for slot in slots.values())
    for _, pn_num, student in table.records("pn_num", "student"):
        student = "" if vague and student == "anonymous" else student
        if not wide:
            yield pn_num if "pn_num" in table.roles else None, student, student
        else:  # the row's id, whatever it is called, is not one note's; and it tells students apart better than a name
            owner = (pn_num or student) if vague else (student or pn_num)
            yield None, owner, owner if vague in ("name", "fullname") else student or owner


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


def _note(where: str, pn_num: str | None, student: str, case: str, text: str, carried: dict[str, str]) -> Note:
    student = student and clean_id(student)
    pn_num = (student and id_within_case(student, case)) if pn_num is None else clean_id(pn_num)
    if not pn_num:
        remedy = 'Fill it in, or name another column with student = "its header" under [notes] in exam.toml.'
        raise RowError("the note's id or student is blank", remedy)
    return Note(where, pn_num, case, text, student, carried)


def _carried_columns(table: Table, slots: dict[int, Slot]) -> dict[str, int]:
    also = "attempt_num", "student" if "pn_num" in table.roles and _vague_student(table) else ""
    kept = {*table.other_columns, *(at for role, at in table.roles.items() if role in also)}
    carried: dict[str, int] = {}
    for column in sorted(kept - slots.keys()):
        name = table.title(column)
        while name.lower() in _RESERVED | set(map(str.lower, carried)) or re.fullmatch(r"\^.*\$", name):
            name += " (notes)"
        carried[name] = column
    return carried
