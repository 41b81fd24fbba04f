"""Finds the note and the item that a row of marks or predictions is about."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import polars as pl

from notescore_core.exam.exam import RUBRIC
from notescore_core.exam.identity import canonical_id
from notescore_core.exam.reading.names import Cases, clean_id, id_within_case, student_key, words
from notescore_core.exam.reading.problems import RowError, shown
from notescore_core.exam.reading.tables import Table

_POINTS = re.compile(r"[(\[](?:max\W*|/)?\d[^()]*[)\]]\s*$", re.IGNORECASE)
_NUMBERED = re.compile(r"(?:item|q)?\s*(\d+(?:\.\d+)*)\W*(.*)", re.IGNORECASE)


class UnknownNoteError(RowError):
    """The row is about a note that the exam does not hold."""


class KnownNote(NamedTuple):
    key: str
    pn_num: str
    case: str
    text: str


class KnownFeature(NamedTuple):
    key: str
    feature_num: str
    points: float


Pair = tuple[KnownNote, KnownFeature]


class Pairs:
    def __init__(self, rubric: pl.DataFrame, notes: pl.DataFrame, cases: Cases) -> None:
        self.cases = cases
        self._notes = [KnownNote(*row) for row in notes.select("note_key", "pn_num", "case_num", "pn_history").rows()]
        self._by_id = {canonical_id(note.pn_num): note for note in self._notes}
        self._by_number: dict[tuple[str, str], KnownFeature] = {}
        self._by_wording: dict[tuple[str, ...], list[KnownFeature]] = defaultdict(list)
        self._by_student: dict[str, list[KnownNote]] = defaultdict(list)
        for note, student in zip(self._notes, notes["student"] if "student" in notes.columns else (), strict=False):
            self._by_student[student_key(student or "")].append(note)
        self._by_student.pop("", None)
        for key, number, case, text, points in rubric.select(RUBRIC.names()).rows():
            self._by_number[case, canonical_id(number)] = KnownFeature(key, number, points)
            self._by_wording[case, *words(text)].append(KnownFeature(key, number, points))
        # Rows name the same few notes and items again and again.
        self._notes_named, self.feature = cache(self._candidates), cache(self._feature)

    def cells(self, table: Table) -> Iterator[tuple[str, ...]]:
        """Each row's arguments for `find`."""
        return zip(*map(table.cells, ("id", "pn_num", "student", "feature_num", "case_num")), strict=True)

    def is_item(self, name: str) -> bool:
        return any(self.feature(case, name) for case in self.cases.all)

    def is_student(self, name: str) -> bool:
        return student_key(name) in self._by_student or canonical_id(name) in self._by_id

    def find(self, pair_id: str, pn_num: str, student: str, item: str, case: str) -> Pair:
        if item and (pn_num or student):
            return self._pair(pn_num, student, item, case)
        if pn_num or student or not pair_id:
            raise RowError("the note or the item is blank", "Fill it in, or delete the row.")
        if item:  # beside an item, a lone `id` is the note's
            return self._pair(pair_id, "", item, case)
        error = RowError(f"the id {shown(pair_id)} is not a pair's", "Write the note's id, _ and the item's.")
        for at in (at for at, character in enumerate(pair_id) if character == "_"):  # either id may hold `_` too
            try:
                return self._pair(pair_id[:at], "", pair_id[at + 1 :], case)
            except RowError as failure:
                error = type(failure)(f"in the id {shown(pair_id)}, {failure.args[0]}", failure.args[1])
        raise error

    def _pair(self, pn_num: str, student: str, item: str, case: str) -> Pair:
        notes = self._notes_named(pn_num, student, case)
        pairs = [(note, feature) for note in notes if (feature := self.feature(note.case, item))]
        if len(pairs) == 1:
            return pairs[0]
        if pairs:
            raise RowError(
                f"student {shown(student or pn_num)} has {len(pairs)} notes with an item {shown(item)}",
                "Add a column with the case, or with the note's id.",
            )
        raise RowError(
            f"the item {shown(item)} is not in the rubric of case {shown(notes[0].case)}",
            "Use the item's number or wording as the rubric has it, or delete the row.",
        )

    def _candidates(self, pn_num: str, student: str, case_cell: str) -> list[KnownNote]:
        name = clean_id(pn_num) or clean_id(student)
        by_id = self._by_id.get(canonical_id(name)) if pn_num.strip() else None
        notes = [by_id] if by_id else [] if pn_num.strip() else self._by_student.get(student_key(name), [])
        if not notes:  # where notes have no ids of their own, as with a file each, theirs are made from this name
            derived = (self._by_id.get(id_within_case(name, case)) for case in self.cases.all)
            notes = [note for note in derived if note]
        case = self.cases.named(case_cell) if case_cell.strip() else None
        if by_id and case and by_id.case != case:
            raise RowError(
                f"note {shown(name)} is in case {shown(by_id.case)}, not {shown(case)}", "Correct the case or the id."
            )
        if notes := [note for note in notes if case in (None, note.case)]:
            return notes
        what = f"there is no note {shown(name)}" if pn_num.strip() else f"student {shown(name)} has no note"
        raise UnknownNoteError(
            what + (f" in case {shown(case)}" if case else ""), "Add the note, correct the id, or delete the row."
        )

    def _feature(self, case: str, item: str) -> KnownFeature | None:
        """By its number, its wording, or either with a header's extras: `Item 3`, `Q3` or `3. Fever (2 pts)`."""
        bare = _POINTS.sub("", item).strip()
        found = self._numbered(case, clean_id(item)) or self._worded(case, item) or self._worded(case, bare)
        if not found and (parts := _NUMBERED.fullmatch(bare)):
            return self._worded(case, parts[2]) if parts[2] else self._numbered(case, parts[1])
        return found

    def _numbered(self, case: str, number: str) -> KnownFeature | None:
        number = canonical_id(number)
        return self._by_number.get((case, number)) or self._by_number.get((case, id_within_case(case, number)))

    def _worded(self, case: str, text: str) -> KnownFeature | None:
        worded = self._by_wording.get((case, *words(text)), [])
        return worded[0] if len(worded) == 1 else None
