"""The notes of an exam, gathered from any number of files, each note once."""

from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from notescore_core.errors import InputError
from notescore_core.exam.identity import canonical_id, note_key
from notescore_core.exam.reading.problems import Problems, shown


class Note(NamedTuple):
    where: str
    pn_num: str
    case: str
    text: str
    student: str
    carried: dict[str, str]
    witness: str = ""  # for an empty note, another's text: it has none of its own to tell it from next term's


class Cohort:
    def __init__(self, start: "Cohort | None" = None) -> None:
        self.notes: dict[str, Note] = dict(start.notes) if start else {}

    def add(self, notes: Iterable[Note], problems: Problems) -> None:
        """Adds all of a file's notes, or raises InputError and adds none. One that is already here adds nothing."""
        new: dict[str, Note] = {}
        for note in _witnessed(list(notes)):
            key = canonical_id(note.pn_num)
            first = self.notes.get(key) or new.setdefault(key, note)
            if first is note:
                continue
            if difference := _difference(first, note):
                problems.error(
                    note.where,
                    f"note {shown(note.pn_num)} has another {difference} at {first.where}",
                    "Keep one of the two, or give each its own id. If the column holds students, not note ids, "
                    'write student = "its header" under [notes] in exam.toml.',
                )
            elif key in new:
                what = f"note {shown(note.pn_num)} repeats {first.where}, and counts once"
                problems.warn(note.where, what, "Delete one, or give each its own id.")
        problems.raise_errors()
        self.notes.update(new)

    def frame(self, source: object) -> pl.DataFrame:
        notes = list(self.notes.values())
        if not notes:
            raise InputError(f"{source}: holds no notes. Write a row for each note under the header.")
        columns: dict[str, list] = {
            "note_key": [note_key(note.pn_num, note.case, note.text + note.witness) for note in notes],
            "pn_num": [note.pn_num for note in notes],
            "case_num": [note.case for note in notes],
            "pn_history": [note.text for note in notes],
        }
        if any(note.student for note in notes):
            spelling: dict[str, str] = {}  # `007` and `7` are one student
            columns["student"] = [spelling.setdefault(canonical_id(n.student), n.student) or None for n in notes]
        for name in dict.fromkeys(name for note in notes for name in note.carried):
            columns[name] = [note.carried.get(name) or None for note in notes]
        return pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))


def _witnessed(notes: list[Note]) -> list[Note]:
    """Ties a file's empty notes to its longest, whatever the order of its rows."""
    _, longest = max(((len(note.text), note.text) for note in notes), default=(0, ""))
    return [note if note.text.strip() else note._replace(witness=f"\0{longest}") for note in notes]


def _difference(first: Note, second: Note) -> str | None:
    if first.case != second.case:
        return "case"
    if first.text != second.text:
        return "text"
    if first.student and second.student and canonical_id(first.student) != canonical_id(second.student):
        return "student"
    return None
