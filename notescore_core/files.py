"""Writing files so that a crash never leaves half of one, and reading them back."""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from notescore_core.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a free name beside `path`; the file or folder made there takes its place once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex[:8]}.partial{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        remove(partial)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def read_versioned(path: Path, format: int) -> dict[str, Any]:
    """A JSON object whose `format` is one that this version of notescore can read."""
    content: dict[str, Any] = read_json(path)
    if content["format"] > format:
        raise InputError(
            f"{path} has format {content['format']}, and this notescore reads up to {format}. Upgrade notescore."
        )
    return content
