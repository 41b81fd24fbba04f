"""What cross-validation leaves of a version or an experiment, and the home's list of experiments.

An experiment is copied out of the store, whose clean-up would delete it with the next change of marks. Like a
version's records, the copy holds digests, offsets and figures, but no word of a note.
"""

import re
import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from notescore_core.exam.home import Home
from notescore_core.files import read_json, read_versioned, replacing, write_json
from notescore_core.lineage.store import Output, lock
from notescore_core.parquet import read_table

FORMAT = 1
RECORD, REPORT, PREDICTIONS = "experiment.json", "report.json", "out_of_fold.parquet"
EXPERIMENT = re.compile(r"e[0-9]+")
NOT_LEARNED_FROM = {"name", "zero", "device", "refresh"}  # settings that make no other model


@dataclass(frozen=True)
class OutOfFold:
    name: str  # a version's number, or an experiment's `e1`
    folder: Path
    made_at: datetime

    @property
    def title(self) -> str:
        return f"{'experiment' if EXPERIMENT.fullmatch(self.name) else 'version'} {self.name}"

    @cached_property
    def predictions(self) -> pl.DataFrame:
        """For each marked note, by the model of the `fold` that held it out."""
        return read_table(self.folder / PREDICTIONS)

    @cached_property
    def report(self) -> dict[str, Any]:
        return dict(read_json(self.folder / REPORT))

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Under the dotted keys that `--set` takes."""
        recipe = {key: value for key, value in self.report["recipe"].items() if key not in NOT_LEARNED_FROM}
        return pl.json_normalize(recipe).row(0, named=True)


def keep_experiment(home: Home, cv_report: Output) -> str:
    """Returns its name. One that is run again keeps the name that it has."""
    with lock(home.root, "experiments"):
        kept = experiments_in(home)
        for experiment in kept:
            if read_versioned(experiment.folder / RECORD, FORMAT)["key"] == cv_report.key:
                return experiment.name
        name = f"e{int(kept[-1].name[1:]) + 1 if kept else 1}"
        with replacing(home.root / "experiments" / name) as folder:
            folder.mkdir()
            for file in REPORT, PREDICTIONS:
                shutil.copy(cv_report / file, folder)
            write_json(
                folder / RECORD, {"format": FORMAT, "key": cv_report.key, "made_at": datetime.now(UTC).isoformat()}
            )
        return name


def experiments_in(home: Home) -> list[OutOfFold]:
    """Oldest first."""
    folders = [folder for folder in home.root.glob("experiments/*") if EXPERIMENT.fullmatch(folder.name)]
    return [
        OutOfFold(folder.name, folder, datetime.fromisoformat(read_versioned(folder / RECORD, FORMAT)["made_at"]))
        for folder in sorted(folders, key=lambda folder: int(folder.name[1:]))
    ]
