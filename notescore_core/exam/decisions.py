"""What faculty decided on the review page. The file is a log: a change of mind adds a row, and undo only stamps one."""

import json
import sqlite3
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from notescore_core.errors import InputError, NotescoreError
from notescore_core.exam.exam import LABELS, PAIR, SPANS, Exam
from notescore_core.exam.line_ends import other_keys, recounted
from notescore_core.exam.opinions import Decision, Source, Task, in_dispute, opinions

FORMAT = 2
LOCK_WAIT = 30.0  # seconds
DECISIONS = pl.Schema({**LABELS, **dict.fromkeys(("who", "made_at", "model", "comment"), pl.String())})
Stamp = dict[str, Any]  # JSON that tells a log, as it once was, from any other

# The statements that bring a log from each format to the next.
_UPGRADES = (
    (
        """CREATE TABLE decisions (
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
        )""",
        "CREATE INDEX decisions_by_note ON decisions (note_key)",
    ),
    ("ALTER TABLE decisions ADD COLUMN task TEXT", "ALTER TABLE decisions ADD COLUMN comment TEXT"),
)


@dataclass(frozen=True)
class Mark:
    """One person's answer for one item of a note."""

    feature_key: str
    found: bool
    spans: list[tuple[int, int]] | None
    comment: str | None = None


@dataclass(frozen=True)
class Decisions:
    """The log in `path`. Reading never creates or changes it; None stands for an exam that has no home."""

    path: Path | None

    def add(
        self,
        note_key: str,
        marks: Sequence[Mark],
        source: Source,
        who: str,
        model: str | None,
        task: Task | None = None,
    ) -> str:
        return self.add_all([(note_key, mark) for mark in marks], source, who, model, task)

    def add_all(
        self,
        marks: Sequence[tuple[str, Mark]],
        source: Source,
        who: str,
        model: str | None,
        task: Task | None = None,
        check: Callable[[], None] = lambda: None,
    ) -> str:
        """Saves all the marks, each after its note's key, or none. Returns the name under which `undo` takes them back.

        `check` may raise to refuse them. No other thread or process can decide between it and the saving.
        """
        action, columns = uuid.uuid4().hex, Decision._fields[1:]
        rows = [
            (action, note, m.feature_key, m.found, json.dumps(m.spans), source, who, now(), model, task, m.comment)
            for note, m in marks
        ]
        with self._writing() as database:
            check()
            places = ", ".join("?" * len(columns))
            database.executemany(f"INSERT INTO decisions ({', '.join(columns)}) VALUES ({places})", rows)
        return action

    def undo(self, action: str) -> None:
        with self._writing() as database:
            database.execute(
                "UPDATE decisions SET undone_at = ? WHERE action = ? AND undone_at IS NULL", (now(), action)
            )

    def erase_comments(self, note_keys: Collection[str]) -> None:
        """For good, undone ones too. A comment may quote its note, and the rest of a decision is only offsets."""
        decisions = (_decision(*row) for row in self._read("SELECT * FROM decisions"))
        if ids := [(each.id,) for each in decisions if each.comment and each.note_key in note_keys]:
            with self._writing() as database:
                database.executemany("UPDATE decisions SET comment = NULL WHERE id = ?", ids)
            with self._connect() as database:
                database.execute("VACUUM")  # or the words stay in the file's free space

    def made(self, since: int = 0) -> list[Decision]:
        """Every decision that is not undone, oldest first; of those after the id `since`."""
        rows = self._read("SELECT * FROM decisions WHERE undone_at IS NULL AND id > ? ORDER BY id", since)
        return [_decision(*row) for row in rows]

    def undone(self) -> list[int]:
        return [id for (id,) in self._read("SELECT id FROM decisions WHERE undone_at IS NOT NULL")]

    def on(self, exam: Exam, source: Source | None = None) -> pl.DataFrame:
        """The decision that holds on each of the exam's pairs, as DECISIONS; among those of one source, if given."""
        return within(holding(followed(self.made(), exam.notes), source), exam)

    def current(self, source: Source | None = None) -> pl.DataFrame:
        """Likewise for every pair in the log, under the keys that it was decided with."""
        return holding(self.made(), source)

    def disputed(self, exam: Exam) -> pl.DataFrame:
        """The exam's pairs on which raters disagree, here or in the marks file, until someone settles them."""
        standing = by_pair(followed(self.made(), exam.notes))
        pairs = [pair for pair, decisions in standing.items() if in_dispute(opinions(decisions))]
        pairs += [pair for pair in exam.disputed[PAIR].unique(maintain_order=True).rows() if pair not in standing]
        return within(pl.DataFrame(pairs, dict.fromkeys(PAIR, pl.String), orient="row"), exam)

    def revision(self) -> int:
        """Grows with every decision and every undo."""
        return self.stamp()["revision"]

    def stamp(self) -> Stamp:
        """For whoever must know later that a log is this one. An action's name is random, so the last tells it."""
        last = "SELECT action FROM decisions ORDER BY id DESC LIMIT 1"
        ((revision, action),) = self._read(f"SELECT count(*) + count(undone_at), ({last}) FROM decisions") or [
            (0, None)
        ]
        return {"path": self.path and str(self.path), "revision": revision, "last": action}

    def holds(self, stamp: Stamp) -> bool:
        """Whether this is the stamped log, with all that it had then. It may have grown or moved since."""
        last = stamp.get("last")
        found = not last or self._read("SELECT 1 FROM decisions WHERE action = ?", last)
        return bool(found) and self.revision() >= stamp["revision"]

    def require(self, stamp: Stamp, folder: Path) -> None:
        """Refuses a missing, empty, older or other log in place of the one that the grades in `folder` came from."""
        path = stamp.get("path")
        # That log may have decisions that the grades never got, if its server was killed.
        if not (self.holds(stamp) and (not path or self.holds(Decisions(Path(path)).stamp()))):
            lacking = f"{self.path} lacks" if self.path else "are not at hand without a home"
            theirs = f"--home {Path(path).parent}" if path else "the --home that they were reviewed with"
            raise InputError(
                f"The grades in {folder} come with decisions that {lacking}, and going on would drop them. "
                f"Give {theirs}, or restore its decisions.sqlite from a backup. Or score into a new folder."
            )

    def _read(self, query: str, *values: object) -> list[Any]:
        if not (self.path and self.path.exists()):
            return []
        with self._connect() as database:
            return database.execute(query, values).fetchall() if self._format(database) else []

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._connect() as database:
            database.execute("BEGIN IMMEDIATE")
            if upgrades := _UPGRADES[self._format(database) :]:
                for statement in (
                    *(each for upgrade in upgrades for each in upgrade),
                    f"PRAGMA user_version = {FORMAT}",
                ):
                    database.execute(statement)
            yield database

    def _format(self, database: sqlite3.Connection) -> int:
        (format,) = database.execute("PRAGMA user_version").fetchone()
        if format > FORMAT:
            raise InputError(
                f"{self.path} has format {format}, and this notescore reads up to {FORMAT}. Upgrade notescore."
            )
        return format

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        assert self.path, "decisions need a home"
        try:
            with closing(sqlite3.connect(self.path, timeout=LOCK_WAIT)) as database, database:
                yield database
        except sqlite3.Error as error:
            raise NotescoreError(
                f"The faculty's decisions in {self.path} can't be read or saved: {error}. "
                "Check the disk and the file's permissions, or restore the file from a backup."
            ) from error


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _decision(*row: Any) -> Decision:
    """The columns after `undone_at` are missing from a log that has not been written to since format 1."""
    values: list[Any] = [*row[:4], bool(row[4]), json.loads(row[5]), *row[6:10], *row[11:]]
    return Decision(*values)


def by_pair(decisions: Iterable[Decision]) -> dict[tuple[str, str], list[Decision]]:
    pairs = defaultdict(list)
    for decision in decisions:
        pairs[decision.note_key, decision.feature_key].append(decision)
    return pairs


def followed(decisions: list[Decision], notes: pl.DataFrame) -> list[Decision]:
    """The decisions, with those made on a note before its line ends changed moved to its key and offsets of today."""
    strays = {decision.note_key for decision in decisions}.difference(notes["note_key"])
    moves = {old: move for old, *move in other_keys(notes) if old in strays} if strays else {}

    def moved(decision: Decision, key: str, before: str, text: str) -> Decision:
        # Words that were only a tag leave the item found, with no place.
        return decision._replace(
            note_key=key, spans=decision.spans and (recounted(decision.spans, before, text) or None)
        )

    return [moved(each, *moves[each.note_key]) if each.note_key in moves else each for each in decisions]


def holding(decisions: Iterable[Decision], source: Source | None = None) -> pl.DataFrame:
    """The decision that holds on each pair, as DECISIONS."""
    pairs = by_pair(decision for decision in decisions if source in (None, decision.source))
    held = sorted(opinions(each)[0] for each in pairs.values())
    columns = {name: [getattr(decision, name) for decision in held] for name in DECISIONS}
    columns["spans"] = [json.dumps(spans) for spans in columns["spans"]]
    return pl.DataFrame(columns, {**DECISIONS, "spans": pl.String()}).with_columns(
        pl.col("spans").str.json_decode(pl.List(pl.List(pl.Int32))).cast(SPANS)
    )


def within(marks: pl.DataFrame, exam: Exam) -> pl.DataFrame:
    """The marks whose note and item are still in the exam, word for word."""
    return marks.join(exam.notes, on="note_key", how="semi", maintain_order="left").join(
        exam.rubric, on="feature_key", how="semi", maintain_order="left"
    )


def with_decisions(exam: Exam, decisions_file: Path | None, source: Source | None = None) -> Exam:
    """The exam with the decisions that hold, or those of one source, laid over its file's marks."""
    made = followed(Decisions(decisions_file).made(), exam.notes)
    if (decided := within(holding(made, source), exam)).is_empty():
        return exam
    independent = laid_over(exam.independent_labels, holding(made, "blind"))
    overruled = independent.join(decided.filter(source="review"), on=PAIR, how="semi", maintain_order="left")
    return replace(exam, labels=laid_over(exam.labels, decided), overruled=overruled)


def laid_over(marks: pl.DataFrame, decided: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([marks.join(decided, on=PAIR, how="anti", maintain_order="left"), decided.select(list(LABELS))])
