"""The students' notes, from a table with a row a note, a column a case or a sheet a case, or from text files."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from notescore_core.exam.exam import NOTES
from notescore_core.exam.reading.cohort import Note
from notescore_core.exam.reading.columns import NOTES_TABLE
from notescore_core.exam.reading.layout import Layout
from notescore_core.exam.reading.limits import MAX_NOTE_CHARACTERS
from notescore_core.exam.reading.names import Cases, clean_id, id_within_case
from notescore_core.exam.reading.problems import Problems, RowError, listed, shown
from notescore_core.exam.reading.sheets import CELL_ERROR, files_under, read_text, reading
from notescore_core.exam.reading.tables import Table, TableReader

# A carried column never takes a name that the score sheets, or the frames behind them, use.
_RESERVED = {
    *NOTES,
    *("student", "feature_key", "feature_num", "feature_text", "found", "confidence", "points", "max_points"),
    *("evidence", "location", "needs_review", "decided_by", "pending", "spans", "source", "fold", "*"),
}
_PROSE = 80  # the mean length from which a column's cells look like notes


def load_notes(path: Path, layout: Layout, cases: Cases, problems: Problems, sheet: str | None = None) -> list[Note]:
    if path.is_dir():
        with reading(path):
            files = files_under(path)
        return notes_of_text_files(files, path, cases, problems)
    tables = TableReader(NOTES_TABLE, problems, layout.columns(NOTES_TABLE), cases).read(path, sheet)
    for table in tables:
        if "pn_history" not in layout.columns(NOTES_TABLE):
            _check_no_notes_are_missed(table, cases, problems)
    return [note for table in tables for note in notes_of_table(table, cases, problems)]


def notes_of_table(table: Table, cases: Cases, problems: Problems) -> Iterator[Note]:
    carried = _carried_columns(table)
    records = table.records("pn_num", "student", "case_num", "pn_history")
    for row, (number, pn_num, student, case, text) in zip(table.rows, records, strict=True):
        where = table.where(number)
        others = {name: row[column].strip() for name, column in carried.items()}
        try:
            if table.case_columns:  # the row's id, whatever it is called, is a student's
                for column, case in table.case_columns.items():
                    yield _note(where, None, student or pn_num, case, row[column], others)
            else:
                yield _note(
                    where, pn_num if "pn_num" in table.roles else None, student, cases.named(case), text, others
                )
        except RowError as error:
            problems.error(where, *error.args)


def notes_of_text_files(files: Iterable[Path], root: Path, cases: Cases, problems: Problems) -> list[Note]:
    notes = []
    for file in files:
        try:
            if file.suffix.lower() != ".txt":
                raise RowError("not a .txt file", "Save it as plain text, or move it out of the folder of notes.")
            notes.append(_note(str(file), *_identify(file, root, cases), read_text(file), {}))
        except RowError as error:
            problems.error(str(file), *error.args)
    return notes


def _identify(file: Path, root: Path, cases: Cases) -> tuple[str | None, str, str]:
    """A text file's note id (None to derive it), student and case, from its path."""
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
        f"Name it CASE/STUDENT.txt or STUDENT_CASE.txt, with one of the rubric's cases: {listed(cases.all)}.",
    )


def _note(where: str, pn_num: str | None, student: str, case: str, text: str, carried: dict[str, str]) -> Note:
    student = student and clean_id(student)
    pn_num = (student and id_within_case(student, case)) if pn_num is None else clean_id(pn_num)
    if not pn_num:
        raise RowError("the note's id or student is blank", "Fill it in on every row.")
    if CELL_ERROR.fullmatch(text):
        raise RowError(
            f"note {shown(pn_num)} is a spreadsheet error: its text was taken for a formula",
            "Restore the note from the export, with ' before a first - or =; or clear the cell if nothing was written.",
        )
    if len(text) > MAX_NOTE_CHARACTERS:
        raise RowError(
            f"note {shown(pn_num)} has {len(text):,} characters",
            f"The limit is {MAX_NOTE_CHARACTERS:,}. Check that it is one note, and shorten it.",
        )
    return Note(where, pn_num, case, text, student, carried)


def _carried_columns(table: Table) -> dict[str, int]:
    carried: dict[str, int] = {}
    for column in table.other_columns:
        name = table.header[column] or f"column {column + 1}"
        while name.lower() in _RESERVED | set(map(str.lower, carried)) or re.fullmatch(r"\^.*\$", name):
            name += " (notes)"
        carried[name] = column
    return carried


def _check_no_notes_are_missed(table: Table, cases: Cases, problems: Problems) -> None:
    """Columns were told by their headers, so prose in a column that was passed over needs the user's word."""
    if "pn_history" in table.roles and table.header[table.roles["pn_history"]].lower() == "pn_history":
        return
    lengths = {column: sum(len(row[column]) for row in table.rows) for column in table.other_columns}
    if table.case_columns:
        absent = [case for case in cases.all if case not in table.case_columns.values()]
        if not absent:
            return
        remedy = 'Head the column with its case, or write "its header" = "case" under [cases] in exam.toml.'
        problems.warn(table.sheet.place, f"no column for the cases {listed(absent)}", remedy)
        enough = _PROSE * len(table.rows)
    else:
        remedy = 'Say which column has the notes: write pn_history = "its header" under [notes] in exam.toml.'
        enough = max(_PROSE * len(table.rows), sum(map(len, table.cells("pn_history"))))
    for column, length in lengths.items():
        if length > enough:
            problems.error(table.sheet.place, f"the column {shown(table.header[column])} looks like notes", remedy)
