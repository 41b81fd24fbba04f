"""Keeps each stage's output under a key made of everything that it depends on."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from filelock import FileLock

from notescore_core.errors import NotescoreError
from notescore_core.files import read_versioned, remove, replacing, write_json
from notescore_core.parquet import read_table

FORMAT = 1
Summary = dict[str, Any]  # counts and scores; never a note's text


def digest(*parts: object) -> str:
    """A key for settings (as JSON), frames and other outputs."""

    def plain(part: object) -> str:
        if isinstance(part, pl.DataFrame):
            return hashlib.sha256(part.write_ndjson().encode()).hexdigest()
        if isinstance(part, Output):
            return part.name
        raise TypeError(f"{type(part).__name__} can't be part of a key")

    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=plain).encode()).hexdigest()[:20]


@dataclass(frozen=True)
class Output:
    """A stage's folder in the home. It appears only when whole, so that it is done if it exists."""

    home: Path
    stage: str
    key: str

    @property
    def name(self) -> str:
        return f"{self.stage}/{self.key}"

    @property
    def folder(self) -> Path:
        return self.home / "assets" / self.name

    @property
    def scratch(self) -> Path:
        """Where it is made. Checkpoints left here by a killed run serve the next."""
        return self.home / "work" / self.name

    @property
    def done(self) -> bool:
        return self.folder.exists()

    @property
    def summary(self) -> Summary:
        summary: Summary = read_versioned(self / "summary.json", FORMAT)["summary"]
        return summary

    def __truediv__(self, name: str) -> Path:
        """A file of the finished output."""
        if not self.done:
            raise NotescoreError(
                f"{self.stage} has not been made for the current notes and recipe (key {self.key}). "
                "Materialize it first, or use `notescore run`."
            )
        return self.folder / name

    def build(self, make: Callable[[Path], Summary]) -> None:
        """Has `make` fill a folder, unless this output is done or another process gets it done first."""
        if self.done:
            return
        with lock(self.home, f"{self.stage}-{self.key}"):
            if self.done:
                return
            out = self.scratch / "out"
            remove(out)
            out.mkdir(parents=True)
            write_json(out / "summary.json", {"format": FORMAT, "summary": make(out)})
            self.folder.parent.mkdir(parents=True, exist_ok=True)
            out.rename(self.folder)
            remove(self.scratch)


def grow_table(home: Path, name: str, schema: pl.Schema, grow: Callable[[pl.DataFrame], pl.DataFrame]) -> pl.DataFrame:
    """Passes one of the home's append-only tables through `grow`, and keeps the rows that it adds."""
    path = home / "state" / f"{name}.parquet"
    with lock(home, name):
        before = read_table(path) if path.exists() else schema.to_frame()
        after = grow(before)
        if after.height > before.height:
            with replacing(path) as partial:
                after.write_parquet(partial)
    return after


def lock(home: Path, name: str) -> FileLock:
    """A lock that dies with its process."""
    return FileLock(home / "locks" / f"{name}.lock")


def share(model: Path, place: Path) -> None:
    """Gives a model a second place without a second copy of its weights, where the disk has hard links."""

    def link(source: str, target: str) -> None:
        try:
            os.link(source, target)
        except OSError:
            shutil.copy2(source, target)

    shutil.copytree(model, place, copy_function=link)


def prune(home: Path, keep: Collection[str]) -> None:
    """Deletes the outputs, finished or not, that `keep` doesn't name. Nothing else may be building meanwhile."""
    for folder in list(home.glob("assets/*/*")):
        output = Output(home, folder.parent.name, folder.name)
        if output.name not in keep:
            # Moved out first, because a half-deleted folder would still count as done.
            remove(output.scratch)
            output.scratch.parent.mkdir(parents=True, exist_ok=True)
            folder.rename(output.scratch)
    for scratch in list(home.glob("work/*/*")):
        output = Output(home, scratch.parent.name, scratch.name)
        if output.done or output.name not in keep:
            remove(scratch)
            remove(Path(lock(home, f"{output.stage}-{output.key}").lock_file))
