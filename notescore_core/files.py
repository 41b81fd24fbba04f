"""Writing files so that a crash never leaves half of one, and reading them back."""

import json
import os
import re
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from notescore_core.errors import InputError, NotescoreError, first_line

# PyTorch, safetensors, polars and SQLite raise errors of general types for this, so only the text tells.
NO_DISK = re.compile(
    r"no space left|not enough space|quota exceeded|file too large|disk is full|disk I/O error"
    r"|PytorchStreamWriter failed|unexpected pos \d|iostream error",
    re.I,
)


class DamagedFileError(InputError, ValueError):
    """A file that notescore wrote can no longer be read."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a free name beside `path`; the file or folder made there takes its place once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{_partial_prefix(path)}{uuid.uuid4().hex[:8]}.partial{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        remove(partial)


def remove_partials(path: Path) -> None:
    """Clears what killed writers of `path` have left beside it. No other may be writing it now."""
    for partial in path.parent.glob(f"{_partial_prefix(path)}*.partial*"):
        remove(partial)


def _partial_prefix(path: Path) -> str:
    return f".{zlib.crc32(os.fsencode(path.name)):08x}-"


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Around a library's reading of a stored file. Each has errors of its own for one that is cut short."""
    try:
        yield
    except (NotescoreError, FileNotFoundError, PermissionError, MemoryError):
        raise
    except Exception as error:
        raise DamagedFileError(
            f"{path} is damaged or incomplete ({first_line(error)}). Copy or export it again, or restore a backup."
        ) from error


def is_full_disk(error: BaseException | None) -> bool:
    """Looks at its causes too, since Dagster and MLflow wrap the error that tells."""
    seen = set()
    while error and id(error) not in seen:
        if NO_DISK.search(str(error)):
            return True
        seen.add(id(error))
        error = error.__cause__ or error.__context__
    return False


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    with reading(path):
        return json.loads(path.read_text(encoding="utf-8"))


def read_versioned(path: Path, format: int) -> dict[str, Any]:
    """A JSON object whose `format` is one that this version of notescore can read."""
    content: dict[str, Any] = read_json(path)
    if content["format"] > format:
        raise InputError(
            f"{path} has format {content['format']}, and this notescore reads up to {format}. Upgrade notescore."
        )
    return content
