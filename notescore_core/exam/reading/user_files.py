"""Finds and opens the user's files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from zipfile import ZipFile

from notescore_core.errors import InputError
from notescore_core.exam.reading.limits import MAX_FILE_BYTES


def is_clutter(path: Path) -> bool:
    """Hidden files, and those that Office and file managers leave beside the user's."""
    return path.name.startswith((".", "~$")) or path.name.lower() in {"thumbs.db", "desktop.ini", "__macosx"}


def files_under(folder: Path) -> list[Path]:
    entries = sorted(entry for entry in folder.iterdir() if not is_clutter(entry))
    return [file for entry in entries for file in (files_under(entry) if entry.is_dir() else [entry])]


@contextmanager
def opening(path: Path) -> Iterator[None]:
    """Explains a file that is too large, can't be opened or is not UTF-8."""
    try:
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise InputError(
                f"{path}: {size:,} bytes is over the limit of {MAX_FILE_BYTES:,}. "
                "Split the notes into several files in incoming/."
            )
        yield
    except UnicodeError:
        raise InputError(
            f"{path}: the text is not UTF-8. Save it again: in Excel as 'CSV UTF-8' or as an .xlsx workbook, "
            "in a text editor with the encoding UTF-8."
        ) from None
    except OSError as error:
        raise InputError(
            f"{path}: can't be read ({error.strerror}). Check its name and permissions, and close it in other programs."
        ) from None


def read_text(path: Path) -> str:
    """Line ends stay as they are, since offsets count them."""
    with opening(path):
        return checked_utf8(path.read_bytes().decode("utf-8-sig"))


def checked_utf8(text: str) -> str:
    if "\0" in text[:2]:  # UTF-16 without a byte-order mark would pass for UTF-8
        raise UnicodeError
    return text


def unzipped(path: Path, content: IO[bytes]) -> ZipFile:
    archive = ZipFile(content)
    if (size := sum(part.file_size for part in archive.infolist())) > MAX_FILE_BYTES:
        raise InputError(f"{path}: unpacks to {size:,} bytes, over the limit of {MAX_FILE_BYTES:,}. Split it.")
    return archive
