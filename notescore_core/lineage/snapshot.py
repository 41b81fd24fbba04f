"""The exam as one run sees it, so that files and decisions may change while the run goes on."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import polars as pl

from notescore_core.errors import NotescoreError
from notescore_core.exam.exam import Exam, rubric_for_model
from notescore_core.exam.home import Home
from notescore_core.files import read_json, write_json
from notescore_core.lineage.store import Output, Summary, digest
from notescore_core.parquet import read_table

SOURCES = ("raw_notes", "rubric", "annotations")
OVERRULED = "overruled.parquet"  # older snapshots lack it


@dataclass(frozen=True)
class Snapshot:
    home: Home
    keys: tuple[str, ...]  # one for each of SOURCES

    @classmethod
    def take(cls, home: Home, exam: Exam) -> Self:
        notes, labels = exam.notes.sort("note_key"), exam.labels.sort("note_key", "feature_key")
        rubric = rubric_for_model(exam.rubric)
        raw_notes = digest(notes.drop("pn_history"), exam.warnings)  # a note's key already covers its text
        overruled = exam.overruled.sort("note_key", "feature_key")
        snapshot = cls(home, (raw_notes, digest(rubric), digest(pl.concat([labels, overruled]))))
        notes_output, rubric_output, labels_output = snapshot.outputs
        notes_output.build(partial(_write, notes, warnings=exam.warnings))
        rubric_output.build(partial(_write, rubric, cases=rubric["case_num"].n_unique()))
        labels_output.build(partial(_write_marks, labels, overruled))
        return snapshot

    @classmethod
    def current(cls, home: Home) -> Self:
        if not _pointer(home).exists():
            raise NotescoreError("The exam's files have not been read yet. Materialize raw_notes first.")
        return cls(home, tuple(read_json(_pointer(home))))

    def make_current(self) -> None:
        write_json(_pointer(self.home), self.keys)

    @property
    def outputs(self) -> list[Output]:
        return [Output(self.home.root, source, key) for source, key in zip(SOURCES, self.keys, strict=True)]

    @property
    def fingerprint(self) -> str:
        return digest(self.keys)

    def read(self) -> Exam:
        notes, rubric, labels = (read_table(output / "table.parquet") for output in self.outputs)
        file = self.outputs[2] / OVERRULED
        overruled = read_table(file) if file.exists() else labels.clear()
        return Exam(rubric, notes, labels, tuple(self.outputs[0].summary["warnings"]), overruled=overruled)


def _pointer(home: Home) -> Path:
    return home.root / "state" / "snapshot.json"


def _write(table: pl.DataFrame, out: Path, **facts: object) -> Summary:
    table.write_parquet(out / "table.parquet")
    return {"rows": table.height, **facts}


def _write_marks(labels: pl.DataFrame, overruled: pl.DataFrame, out: Path) -> Summary:
    overruled.write_parquet(out / OVERRULED)
    return _write(labels, out, notes=labels["note_key"].n_unique(), found=labels["found"].sum())
