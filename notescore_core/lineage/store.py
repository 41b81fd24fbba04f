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


@dataclass(frozen=True)
class NoteTable:
    """One of the home's append-only tables, with a row for each note."""

    home: Path
    name: str
    schema: pl.Schema

    def read(self) -> pl.DataFrame:
        return read_table(self._file) if self._file.exists() else self.schema.to_frame()

    def add(self, rows: pl.DataFrame) -> None:
        """Keeps the rows of notes that it lacks."""
        before = self.read()
        if (new := rows.join(before, on="note_key", how="anti", maintain_order="left")).height:
            with replacing(self._file) as partial:
                pl.concat([before, new]).write_parquet(partial)

    @property
    def _file(self) -> Path:
        return self.home / "state" / f"{self.name}.parquet"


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


def finished(home: Path, stage: str = "*") -> list[Output]:
    return [Output(home, folder.parent.name, folder.name) for folder in home.glob(f"assets/{stage}/*")]


def discard(output: Output) -> None:
    """Moves it out first, because a half-deleted folder would still count as done."""
    aside = output.home / "work" / "discarded" / output.key
    remove(aside)
    aside.parent.mkdir(parents=True, exist_ok=True)
    remove(output.folder.rename(aside))
    _remove_lock(output)


def prune(home: Path, keep: Collection[str]) -> None:
    """Deletes the outputs, finished or not, that `keep` doesn't name. Nothing else may be building meanwhile."""
    for output in finished(home):
        if output.name not in keep:
            discard(output)
    for scratch in list(home.glob("work/*/*")):
        output = Output(home, scratch.parent.name, scratch.name)
        if output.done or output.name not in keep:
            remove(scratch)
            _remove_lock(output)


def _remove_lock(output: Output) -> None:
    remove(Path(lock(output.home, f"{output.stage}-{output.key}").lock_file))
