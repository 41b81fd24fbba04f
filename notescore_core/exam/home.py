"""The folder that holds everything notescore keeps about one exam."""

import os
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from notescore_core.errors import InputError
from notescore_core.exam.decisions import with_decisions
from notescore_core.exam.exam import Exam
from notescore_core.exam.reader import read_exam, read_rubric
from notescore_core.files import read_versioned, write_json

FORMAT = 1  # of the home's layout and of the state files in it


@dataclass(frozen=True)
class Home:
    root: Path
    exam_folder: Path

    @classmethod
    def find(cls, exam_folder: Path, home: Path | None = None) -> Self | None:
        """The exam's home, if it has one yet."""
        place = cls._locate(exam_folder, home)
        if not place._marker.exists():
            return None
        place._check_owner()
        return place

    @classmethod
    def open(cls, exam_folder: Path, home: Path | None = None) -> Self:
        """The exam's home, made if need be. An exam with bad files gets none."""
        if found := cls.find(exam_folder, home):
            return found
        place = cls._locate(exam_folder, home)
        place._check_free()
        rubric = read_exam(place.exam_folder).rubric
        owner = {"exam": str(place.exam_folder), "features": rubric["feature_key"].to_list()}
        write_json(place._marker, {"format": FORMAT, **owner})
        return place

    @property
    def decisions_file(self) -> Path:
        return self.root / "decisions.sqlite"

    def read_exam(self) -> Exam:
        """The exam's files, with the faculty's decisions laid over its labels."""
        return with_decisions(read_exam(self.exam_folder), self.decisions_file)

    @classmethod
    def _locate(cls, exam_folder: Path, home: Path | None) -> Self:
        if not exam_folder.is_dir():
            raise InputError(f"{exam_folder} is not a folder. Give the folder that holds the rubric and the notes.")
        root = Path(home or os.environ.get("NOTESCORE_HOME") or exam_folder / "notescore")
        return cls(root.resolve(), exam_folder.resolve())

    @property
    def _marker(self) -> Path:
        return self.root / "home.json"

    def _check_owner(self) -> None:
        owner = read_versioned(self._marker, FORMAT)
        if self.root.parent == self.exam_folder or owner["exam"] == str(self.exam_folder):
            return
        # An exam that has moved is known by its rubric.
        features = set(read_rubric(self.exam_folder)["feature_key"])
        if 2 * len(features.intersection(owner["features"])) <= len(owner["features"]):
            raise InputError(
                f"The home {self.root} belongs to another exam, {owner['exam']}. "
                f"Give {self.exam_folder} a home of its own with --home or NOTESCORE_HOME."
            )

    def _check_free(self) -> None:
        nearest = next(folder for folder in (self.root, *self.root.parents) if folder.exists())
        # The mode matters too: root may write anywhere, but should not write where it was told not to.
        if not (nearest.is_dir() and os.access(nearest, os.W_OK) and nearest.stat().st_mode & stat.S_IWUSR):
            raise InputError(
                f"{nearest} is not a writable folder, so notescore can't keep its state there. "
                "Name another with --home or NOTESCORE_HOME."
            )
        # Superseded assets get deleted, so a home must not adopt a folder with files of the same names.
        taken = [name for name in ("assets", "work", "state", "recipe.json") if (self.root / name).exists()]
        if taken and not self._marker.exists():
            raise InputError(f"{self.root} is not a notescore home but holds {taken[0]}. Name an empty folder as home.")
