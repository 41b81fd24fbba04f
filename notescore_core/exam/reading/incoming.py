"""Notes that arrive later. Every file stands alone, and nothing is remembered, so a file that is mended is read."""

import os
import time
from dataclasses import replace
from pathlib import Path

from notescore_core.errors import InputError
from notescore_core.exam.exam import LeftOut
from notescore_core.exam.reading.documents import DOCUMENTS
from notescore_core.exam.reading.intake import Intake, Note
from notescore_core.exam.reading.notes import NoteReader
from notescore_core.exam.reading.problems import Problems
from notescore_core.exam.reading.tables import DELIMITED
from notescore_core.exam.reading.user_files import files_under, opening

QUIET_SECONDS = 2.0  # a file unchanged for this long has arrived
_PARTIAL = {".part", ".partial", ".filepart", ".crdownload", ".download", ".tmp", ".temp"}


def add_incoming(intake: Intake, reader: NoteReader) -> tuple[list[LeftOut], list[str]]:
    """Adds the notes of every good file in incoming/. Returns the files that were left out, and the warnings."""
    folder = reader.layout.folder / "incoming"
    if not folder.is_dir():
        return [], []
    with opening(folder):
        files = files_under(folder)
    states = _settled([file for file in files if file.suffix.lower() not in _PARTIAL])
    waiting, left_out, warnings = [file for file in files if file not in states], [], []
    accepted: dict[Path, list[Note]] = {}
    trial = intake.copy()
    for file in sorted(states, key=states.__getitem__):  # by arrival: a later file never displaces an earlier one
        problems = Problems()
        try:
            notes = _read(file, folder, replace(reader, problems=problems))
            if _state(file) != states[file]:
                waiting.append(file)
                continue
            trial.add(notes, problems)
        except InputError as error:
            left_out.append(LeftOut(str(file), "it has an error"))
            warnings.append(f"{file} is left out until it is corrected.\n{error}")
            continue
        accepted[file] = notes
        warnings += problems.warnings
        reader.problems.readings += problems.readings
    for file in sorted(accepted):  # by name: the same files give the same exam wherever they are copied
        intake.add(accepted[file], Problems())
    left_out += [LeftOut(str(file), "it is still being copied") for file in waiting]
    return left_out, [*warnings, *(f"{file} is left out for now: it is still being copied." for file in waiting)]


def _read(file: Path, folder: Path, reader: NoteReader) -> list[Note]:
    if file.suffix.lower() in DOCUMENTS:
        return reader.of_documents([file], folder, file)
    notes = reader.load(file)
    if file.suffix.lower() in DELIMITED:
        with opening(file), file.open("rb") as stream:
            stream.seek(-1, os.SEEK_END)
            if stream.read() not in b'\r\n"':
                remedy = "Check that its last note is whole, and copy it again if not."
                reader.problems.warn(str(file), "ends without a line break, as a file that was cut short would", remedy)
    return notes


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
