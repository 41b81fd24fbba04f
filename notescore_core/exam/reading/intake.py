"""The notes of an exam, gathered from any number of files, each note once."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import polars as pl

from notescore_core.errors import InputError
from notescore_core.exam.exam import EXPORTED, SECTION_RANGES, SECTIONS
from notescore_core.exam.identity import canonical_id, note_key
from notescore_core.exam.reading.limits import MAX_NOTE_CHARACTERS
from notescore_core.exam.reading.names import student_key
from notescore_core.exam.reading.problems import Problems, shown
from notescore_core.exam.reading.typed import without_controls


class Note(NamedTuple):
    where: str
    pn_num: str
    case: str
    text: str
    student: str
    carried: dict[str, str]
    attempt: int = 0
    sections: tuple[tuple[str, int, int], ...] = ()  # each one's name, start and end
    exported: str | None = None  # the text as the file has it, if that is another
    witness: str = ""  # for an empty note, another's text: it has none of its own to tell it from next term's


@dataclass
class Intake:
    attempt: str | None  # the setting; unless it is "each", a student has one note on a case
    notes: dict[str, Note] = field(default_factory=dict)
    sittings: dict[tuple[str, str], Note] = field(default_factory=dict)

    def copy(self) -> Self:
        return replace(self, notes=dict(self.notes), sittings=dict(self.sittings))

    def add(self, notes: list[Note], problems: Problems) -> None:
        """Adds all of a file's notes, or raises InputError and adds none. One that is already here adds nothing."""
        new: dict[str, Note] = {}
        sittings = {}
        for note in _witnessed(notes):
            if len(note.text) > MAX_NOTE_CHARACTERS:
                remedy = f"The limit is {MAX_NOTE_CHARACTERS:,}. Check that it is one note, and shorten it."
                problems.error(note.where, f"note {shown(note.pn_num)} has {len(note.text):,} characters", remedy)
            key = canonical_id(note.pn_num)
            first = self.notes.get(key) or new.setdefault(key, note)
            if first is note:
                sitting = student_key(note.student), note.case
                if note.student and self.attempt != "each" and (other := self.sittings.get(sitting)):
                    what = f"student {shown(note.student)} already has a note on this case, at {other.where}"
                    remedy = 'Remove one, or write attempt = "each" under [notes] in exam.toml to score both.'
                    problems.error(note.where, what, remedy)
                sittings[sitting] = note
            elif difference := _difference(first, note):
                problems.error(
                    note.where,
                    f"note {shown(note.pn_num)} has another {difference} at {first.where}",
                    "Keep one of the two, or give each its own id. If the column holds students, not note ids, "
                    'write student = "its header" under [notes] in exam.toml.',
                )
            elif key in new:
                problems.leave_out(note.where, f"note {shown(note.pn_num)} repeats {first.where}")
        problems.raise_errors()
        self.notes.update(new)
        self.sittings.update(sittings)

    def frame(self, source: object) -> pl.DataFrame:
        if not (notes := list(self.notes.values())):
            raise InputError(f"{source}: holds no notes. Write a row for each note under the header.")
        columns: dict[str, list] = {
            "note_key": [note_key(note.pn_num, note.case, note.text + note.witness) for note in notes],
            "pn_num": [note.pn_num for note in notes],
            "case_num": [note.case for note in notes],
            "pn_history": [without_controls(note.text) for note in notes],
        }
        if any(note.sections for note in notes):
            names = "section", "start", "end"
            columns[SECTIONS] = [[dict(zip(names, s, strict=True)) for s in note.sections] or None for note in notes]
        if any(note.exported for note in notes):
            columns[EXPORTED] = [note.exported for note in notes]
        if any(note.student for note in notes):
            columns["student"] = students(notes)
        for name in dict.fromkeys(name for note in notes for name in note.carried):
            columns[name] = [note.carried.get(name) or None for note in notes]
        return pl.DataFrame(columns, {name: SECTION_RANGES if name == SECTIONS else pl.String for name in columns})


def students(notes: list[Note]) -> list[str | None]:
    """Each note's student, as first spelled."""
    spelling: dict[str, str] = {}
    return [spelling.setdefault(student_key(note.student), note.student) or None for note in notes]


def _witnessed(notes: list[Note]) -> list[Note]:
    """Ties a file's empty notes to its longest, whatever the order of its rows."""
    _, longest = max(((len(note.text), note.text) for note in notes), default=(0, ""))
    return [note if note.text.strip() else note._replace(witness=f"\0{longest}") for note in notes]


def _difference(first: Note, second: Note) -> str | None:
    if first.case != second.case:
        return "case"
    if first.text != second.text:
        return "text"
    if first.student and second.student and student_key(first.student) != student_key(second.student):
        return "student"
    return None
