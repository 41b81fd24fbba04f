"""What faculty decided on the review page. The file is a log: a change of mind adds a row, and undo only stamps one."""

import json
import sqlite3
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import polars as pl

from notescore_core.errors import InputError, NotescoreError
from notescore_core.exam.exam import LABELS, PAIR, SPANS, Exam

FORMAT = 1
DECISIONS = pl.Schema({**LABELS, "who": pl.String(), "made_at": pl.String(), "model": pl.String()})
Source = Literal["blind", "review"]

_CREATE = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS decisions (
    id INTEGER PRIMARY KEY,
    action TEXT NOT NULL,       -- shared by the decisions that one key press made
    note_key TEXT NOT NULL,
    feature_key TEXT NOT NULL,
    found INTEGER NOT NULL,
    spans TEXT NOT NULL,        -- JSON; null where found but nobody said where
    source TEXT NOT NULL,
    who TEXT NOT NULL,
    made_at TEXT NOT NULL,
    model TEXT,
    undone_at TEXT
);
CREATE INDEX IF NOT EXISTS decisions_by_note ON decisions (note_key);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


@dataclass(frozen=True)
class Mark:
    """One person's answer for one feature of a note."""

    feature_key: str
    found: bool
    spans: list[tuple[int, int]] | None


@dataclass(frozen=True)
class Decisions:
    """The log in `path`. Reading never creates it; None stands for an exam that has no home."""

    path: Path | None

    def add(self, note_key: str, marks: Sequence[Mark], source: Source, who: str, model: str | None) -> str:
        """Saves all the marks or none, and returns the name under which `undo` takes them back."""
        action = uuid.uuid4().hex
        rows = [
            (action, note_key, mark.feature_key, mark.found, json.dumps(mark.spans), source, who, now(), model)
            for mark in marks
        ]
        with self._connect() as database:
            database.executemany(f"INSERT INTO decisions (action, {', '.join(DECISIONS)}) VALUES (?{', ?' * 8})", rows)
        return action

    def undo(self, action: str) -> None:
        with self._connect() as database:
            database.execute(
                "UPDATE decisions SET undone_at = ? WHERE action = ? AND undone_at IS NULL", (now(), action)
            )

    def current(self, source: Source | None = None, note_key: str | None = None) -> pl.DataFrame:
        """The latest decision on each pair, as DECISIONS; of one source or one note, if given."""
        wanted = {name: value for name, value in {"source": source, "note_key": note_key}.items() if value}
        where = " AND ".join(["undone_at IS NULL", *(f"{name} = ?" for name in wanted)])
        rows = self._read(f"SELECT {', '.join(DECISIONS)} FROM decisions WHERE {where} ORDER BY id", *wanted.values())
        stored = pl.Schema({**DECISIONS, "found": pl.Int8(), "spans": pl.String()})
        return (
            pl.DataFrame(rows, schema=stored, orient="row")
            .unique(PAIR, keep="last", maintain_order=True)
            .with_columns(
                pl.col("found").cast(pl.Boolean),
                pl.col("spans").str.json_decode(pl.List(pl.List(pl.Int32))).cast(SPANS),
            )
        )

    def revision(self) -> int:
        """Grows with every decision and every undo."""
        return sum(count for (count,) in self._read("SELECT count(*) + count(undone_at) FROM decisions"))

    def _read(self, query: str, *values: str) -> list[Any]:
        if not (self.path and self.path.exists()):
            return []
        with self._connect() as database:
            return database.execute(query, values).fetchall()

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        assert self.path, "decisions need a home"
        try:
            with closing(sqlite3.connect(self.path, timeout=30)) as database, database:
                (format,) = database.execute("PRAGMA user_version").fetchone()
                if format > FORMAT:
                    raise InputError(
                        f"{self.path} has format {format}, and this notescore reads up to {FORMAT}. Upgrade notescore."
                    )
                if not format:
                    database.executescript(_CREATE)
                yield database
        except sqlite3.Error as error:
            raise NotescoreError(
                f"The faculty's decisions in {self.path} can't be read or saved: {error}. "
                "Check the disk and the file's permissions, or restore the file from a backup."
            ) from error


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def within(marks: pl.DataFrame, exam: Exam) -> pl.DataFrame:
    """The marks whose note and feature are still in the exam, word for word."""
    return marks.join(exam.notes, on="note_key", how="semi", maintain_order="left").join(
        exam.rubric, on="feature_key", how="semi", maintain_order="left"
    )


def with_decisions(exam: Exam, decisions_file: Path | None, source: Source | None = None) -> Exam:
    """The exam with the current decisions, or those of one source, laid over its labels."""
    decided = within(Decisions(decisions_file).current(source), exam).select(list(LABELS))
    if decided.is_empty():
        return exam
    kept = exam.labels.join(decided, on=PAIR, how="anti", maintain_order="left")
    return replace(exam, labels=pl.concat([kept, decided]))
