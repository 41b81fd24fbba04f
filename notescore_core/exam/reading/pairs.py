"""Finds the note and the feature that a row of labels or predictions is about."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import polars as pl

from notescore_core.exam.identity import canonical_id
from notescore_core.exam.reading.names import Cases, clean_id, id_within_case, words
from notescore_core.exam.reading.problems import RowError, shown
from notescore_core.exam.reading.tables import Table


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


Pair = tuple[KnownNote, KnownFeature]


class Pairs:
    def __init__(self, rubric: pl.DataFrame, notes: pl.DataFrame, cases: Cases) -> None:
        self._frame, self._cases = notes, cases
        self._notes = [KnownNote(*row) for row in notes.select("note_key", "pn_num", "case_num", "pn_history").rows()]
        self._by_id = {canonical_id(note.pn_num): note for note in self._notes}
        self._by_number: dict[tuple[str, str], KnownFeature] = {}
        self._by_wording: dict[tuple[str, ...], list[KnownFeature]] = defaultdict(list)
        for key, number, case, text in rubric.select("feature_key", "feature_num", "case_num", "feature_text").rows():
            self._by_number[case, canonical_id(number)] = KnownFeature(key, number)
            self._by_wording[case, *words(text)].append(KnownFeature(key, number))
        self._seen_notes: dict[tuple[str, str, str], list[KnownNote]] = {}
        self._seen_features: dict[tuple[str, str], KnownFeature | None] = {}

    def cells(self, table: Table) -> Iterator[tuple[str, ...]]:
        """Each row's arguments for `find`."""
        has_case = "case_num" in table.roles or self._cases.find(table.sheet.name or "")
        cases = table.cells("case_num") if has_case else [""] * len(table.rows)
        return zip(*map(table.cells, ("id", "pn_num", "student", "feature_num")), cases, strict=True)

    def find(self, pair_id: str, pn_num: str, student: str, item: str, case: str) -> Pair:
        if item and (pn_num or student):
            return self._pair(pn_num, student, item, case)
        if pn_num or student or not pair_id:
            raise RowError("the note or the item is blank", "Fill it in, or delete the row.")
        if item:  # beside an item, a lone `id` is the note's
            return self._pair(pair_id, "", item, case)
        error = RowError(f"the id {shown(pair_id)} is not a pair's", "Write the note's id, _ and the feature's.")
        for at in (at for at, character in enumerate(pair_id) if character == "_"):  # either id may hold `_` too
            try:
                return self._pair(pair_id[:at], "", pair_id[at + 1 :], case)
            except RowError as failure:
                error = type(failure)(f"in the id {shown(pair_id)}, {failure.args[0]}", failure.args[1])
        raise error

    def _pair(self, pn_num: str, student: str, item: str, case: str) -> Pair:
        notes = self._seen_notes.get((pn_num, student, case))
        if notes is None:
            notes = self._seen_notes[pn_num, student, case] = self._candidates(pn_num, student, case)
        pairs = [(note, feature) for note in notes if (feature := self._feature(note.case, item))]
        if len(pairs) == 1:
            return pairs[0]
        if pairs:
            raise RowError(
                f"student {shown(student or pn_num)} has {len(pairs)} notes with an item {shown(item)}",
                "Add a column with the case, or with the note's id.",
            )
        raise RowError(
            f"the feature {shown(item)} is not in the rubric of case {shown(notes[0].case)}",
            "Use the item's number or wording as the rubric has it, or delete the row.",
        )

    def _candidates(self, pn_num: str, student: str, case_cell: str) -> list[KnownNote]:
        name = clean_id(pn_num) or clean_id(student)
        by_id = self._by_id.get(canonical_id(name)) if pn_num.strip() else None
        notes = [by_id] if by_id else []
        # A note id stands for a student only where the notes have no ids of their own, as with text files.
        if not by_id and (not pn_num.strip() or self._ids_are_derived):
            notes = self._by_student.get(canonical_id(name), [])
        case = self._cases.named(case_cell) if case_cell.strip() else None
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

    @cached_property
    def _students(self) -> list[str]:
        students = self._frame["student"].fill_null("").to_list() if "student" in self._frame.columns else []
        return students or [""] * len(self._notes)

    @cached_property
    def _ids_are_derived(self) -> bool:
        pairs = zip(self._notes, self._students, strict=True)
        return all(note.pn_num == id_within_case(student, note.case) for note, student in pairs)

    @cached_property
    def _by_student(self) -> dict[str, list[KnownNote]]:
        notes = defaultdict(list)
        for note, student in zip(self._notes, self._students, strict=True):
            if student:
                notes[canonical_id(student)].append(note)
        return notes

    def _feature(self, case: str, item: str) -> KnownFeature | None:
        if (case, item) not in self._seen_features:
            number = canonical_id(clean_id(item))
            worded = self._by_wording.get((case, *words(item)), [])
            self._seen_features[case, item] = (
                self._by_number.get((case, number))
                or self._by_number.get((case, id_within_case(case, number)))
                or (worded[0] if len(worded) == 1 else None)
            )
        return self._seen_features[case, item]
