"""One scoring: the notes, the rubric and the model's own answers. Grades follow from it without the model."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import polars as pl

from notescore_core.errors import InputError
from notescore_core.exam.decisions import Decisions
from notescore_core.exam.exam import PAIR, RATINGS, Exam, Grading, LeftOut, rubric_for_model
from notescore_core.files import read_versioned
from notescore_core.parquet import read_table

FORMAT = 2  # 1 had no rubric rules
RECORD = "scoring.json"  # the last file to arrive: a folder that has it is whole
DATA = "scoring-data"
TITLE = "Patient notes"
CHUNK = 2000  # notes worked on at a time, which keeps memory flat
CHUNK_ROWS = 50_000  # likewise pairs, where whole notes are not needed


@dataclass(frozen=True)
class ModelUsed:
    version: str | None
    folder: str  # empty for LIVE
    draft: bool  # it has never been champion

    @property
    def name(self) -> str:
        return self.version or Path(self.folder).name

    @property
    def ref(self) -> str:
        return self.version or self.folder

    def trained_on(self) -> pl.DataFrame | None:
        """The notes whose marks trained it, if it says. Reading a note, or its own guesses on it, reveals no mark."""
        record = self._record()
        return None if record is None else record.select("note_key")

    def has_learned(self, marks: pl.DataFrame) -> bool:
        """Whether it trained on all of these. An older model's record has the notes, but not their marked items."""
        if (record := self._record()) is None:
            return marks.is_empty()
        if "marked" not in record.columns:
            return marks.join(record, on="note_key", how="anti").is_empty()
        learned = record.select("note_key", feature_key="marked").explode("feature_key")
        return marks.join(learned, on=PAIR, how="anti").is_empty()

    def _record(self) -> pl.DataFrame | None:
        if self == LIVE:  # its answer for a marked pair leaves that mark out
            return pl.DataFrame(schema={"note_key": pl.String})
        record = Path(self.folder) / "trained_on.parquet"
        return read_table(record).filter(kind="label") if record.is_file() else None


LIVE = ModelUsed("live", "", draft=False)  # the live grader, with no trained model


@dataclass(frozen=True)
class Scored:
    exam: Exam  # the notes that were scored, with the marks in the exam's files
    answers: pl.DataFrame  # predictions, needs_review and perhaps its reason, for every pair
    model: ModelUsed
    scored_at: str
    trained_on: pl.DataFrame | None = None  # as the model gave it, which may since have been pruned
    test_pairs: pl.DataFrame | None = None  # id, note_key, feature_key: what submission.csv is limited to
    reports: bool = True
    mlflow_run: str | None = None
    title: str = TITLE  # of the grade in a gradebook
    # Only where the live grader had a part in the answers:
    standing: dict[str, Any] | None = None  # how right they are, as `Standing` has it
    model_alone: pl.DataFrame | None = None  # the trained model's own, if there is one, for the items that it knows

    @property
    def unaided(self) -> pl.DataFrame:
        """The answers by which the model is measured. The live grader's stand only where it has none."""
        if self.model_alone is None:
            return self.answers
        return self.answers.update(self.model_alone.unique(PAIR), on=PAIR, include_nulls=True)

    def save(self, folder: Path) -> dict[str, Any]:
        """Writes the tables, and returns the record that `load` needs beside them."""
        tables = {
            "rubric": self.exam.rubric,
            "notes": self.exam.notes,
            "labels": self.exam.labels,
            "ratings": self.exam.ratings,
            "answers": self.answers,
            "model_alone": self.model_alone,
            "trained_on": self.trained_on,
            "test_pairs": self.test_pairs,
        }
        (folder / DATA).mkdir()
        for name, table in tables.items():
            if table is not None:
                table.write_parquet(folder / DATA / f"{name}.parquet")
        return {
            "format": FORMAT,
            "model": asdict(self.model),
            "scored_at": self.scored_at,
            "mlflow_run": self.mlflow_run,
            "reports": self.reports,
            "title": self.title,
            "standing": self.standing,
            "grading": asdict(self.exam.grading),
            "left_out": self.exam.left_out,
        }

    @classmethod
    def load(cls, folder: Path) -> Self:
        record = read_record(folder)
        tables = {path.stem: read_table(path) for path in (folder / DATA).glob("[!.]*.parquet")}  # no macOS ._ files
        if not (record and tables.keys() >= {"rubric", "notes", "labels", "answers"}):
            raise InputError(f"{folder} holds no complete scores. Write them with: notescore score EXAM --out {folder}")
        return cls(
            Exam(
                tables["rubric"],
                tables["notes"],
                tables["labels"],
                grading=Grading(**record.get("grading", {})),
                left_out=tuple(map(LeftOut._make, record.get("left_out", []))),
                ratings=tables.get("ratings", RATINGS.to_frame()),
            ),
            tables["answers"],
            ModelUsed(**record["model"]),
            record["scored_at"],
            tables.get("trained_on"),
            tables.get("test_pairs"),
            record["reports"],
            record["mlflow_run"],
            record.get("title", TITLE),
            record.get("standing"),
            tables.get("model_alone"),
        )

    @classmethod
    def find(cls, folder: Path) -> Self | None:
        """The scores in the folder, if it holds complete ones."""
        try:
            return cls.load(folder)
        except InputError:
            return None

    def check_belongs_to(self, exam: Exam, folder: Path) -> None:
        if self.exam.rubric.join(exam.rubric, on="feature_key", how="semi").is_empty():
            raise InputError(
                f"The scores in {folder} share no rubric item with this exam. Give their own exam's folder."
            )

    def differences_from(self, exam: Exam) -> Iterator[str]:
        """What a reviewer should know before spending time on these scores."""
        if not rubric_for_model(self.exam.rubric).equals(rubric_for_model(exam.rubric)):
            yield "The rubric has changed since these notes were scored. Score again first, to review the new one."
        if strays := self.exam.notes.join(exam.notes, on="note_key", how="anti").height:
            yield (
                f"{strays:,} of these notes are not in the exam's folder, word for word. Decisions on them count in "
                "these grades, but train a model only once their file is in its incoming folder."
            )


def read_record(folder: Path) -> dict[str, Any]:
    """What `score` recorded in the folder; empty if it has not written there."""
    written = (folder / RECORD).is_file() and (folder / DATA).is_dir()
    return read_versioned(folder / RECORD, FORMAT) if written else {}


def require_log(log: Decisions, folder: Path) -> None:
    """Refuses any log but the one whose decisions the grades in the folder hold."""
    if record := read_record(folder):
        log.require(record.get("log") or {"revision": record["decisions_revision"]}, folder)
