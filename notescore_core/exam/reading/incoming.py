"""Notes that arrive later. Every file stands alone, and nothing is remembered, so a file that is mended is read."""

import os
import time
from pathlib import Path

from notescore_core.errors import InputError
from notescore_core.exam.exam import LeftOut
from notescore_core.exam.reading.cohort import Cohort, Note
from notescore_core.exam.reading.layout import Layout
from notescore_core.exam.reading.names import Cases
from notescore_core.exam.reading.notes import load_notes, notes_of_text_files
from notescore_core.exam.reading.problems import Problems
from notescore_core.exam.reading.sheets import DELIMITED, files_under, reading

QUIET_SECONDS = 2.0  # a file unchanged for this long has arrived
_PARTIAL = {".part", ".partial", ".filepart", ".crdownload", ".download", ".tmp", ".temp"}


def add_incoming(cohort: Cohort, layout: Layout, cases: Cases) -> tuple[list[str], tuple[LeftOut, ...]]:
    """Adds the notes of every good file in incoming/. Returns warnings, and the files left out."""
    folder = layout.folder / "incoming"
    if not folder.is_dir():
        return [], ()
    with reading(folder):
        files = files_under(folder)
    states = _settled([file for file in files if file.suffix.lower() not in _PARTIAL])
    warnings = [_waits(file) for file in files if file not in states]
    accepted: dict[Path, list[Note]] = {}
    trial = Cohort(cohort)
    for file in sorted(states, key=states.__getitem__):  # by arrival: a later file never displaces an earlier one
        problems = Problems()
        try:
            notes = _read(file, folder, layout, cases, problems)
            if _state(file) != states[file]:
                warnings.append(_waits(file))
                continue
            trial.add(notes, problems)
        except InputError as error:
            warnings.append(f"{file} is left out until it is corrected.\n{error}")
            continue
        accepted[file] = notes
        warnings.extend(problems.warnings)
    for file in sorted(accepted):  # by name: the same files give the same exam wherever they are copied
        cohort.add(accepted[file], Problems())
    return warnings, tuple(LeftOut(str(file), "it was not read") for file in files if file not in accepted)


def _read(file: Path, folder: Path, layout: Layout, cases: Cases, problems: Problems) -> list[Note]:
    if file.suffix.lower() == ".txt":
        return notes_of_text_files([file], folder, cases, problems)
    notes = load_notes(file, layout, cases, problems)
    if file.suffix.lower() in DELIMITED:
        with reading(file), file.open("rb") as stream:
            stream.seek(-1, os.SEEK_END)
            if stream.read() not in b'\r\n"':
                remedy = "Check that its last note is whole, and copy it again if not."
                problems.warn(str(file), "ends without a line break, as a file that was cut short would", remedy)
    return notes


def _waits(file: Path) -> str:
    return f"{file} is left out for now: it is still being copied."


def _state(file: Path) -> tuple[float, float, int] | None:
    """When it arrived, when it was written, and its size. None once it is gone."""
    try:
        status = file.stat()
    except OSError:
        return None
    return max(status.st_mtime, status.st_ctime), status.st_mtime, status.st_size


def _settled(files: list[Path]) -> dict[Path, tuple[float, float, int]]:
    """The files that are not changing. One written a moment ago gets a short wait, so it is not passed over."""
    for _ in range(2):  # a copy that ends during the first wait is caught by the second
        before = {file: state for file in files if (state := _state(file))}
        newest = max((written for _, written, _ in before.values()), default=0.0)
        time.sleep(min(QUIET_SECONDS, max(0.0, newest + QUIET_SECONDS - time.time())))
        settled = {file: state for file, state in before.items() if _state(file) == state}
        if settled == before:
            break
    return settled
