"""The folder that holds everything notescore keeps about one exam."""

import os
import stat
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from notescore_core.errors import InputError
from notescore_core.exam.decisions import Decisions, with_decisions
from notescore_core.exam.exam import Exam
from notescore_core.exam.memory import Memory
from notescore_core.exam.reader import read_exam, read_rubric
from notescore_core.files import read_versioned, write_json

FORMAT = 1  # of the home's layout and of the state files in it


@dataclass(frozen=True)
class Home:
    root: Path
    exam_folder: Path

    @classmethod
    def at(cls, exam_folder: Path, home: Path | None = None) -> Self:
        """Where the exam's home is, or would be. Nothing is made or changed."""
        if not exam_folder.is_dir():
            raise InputError(f"{exam_folder} is not a folder. Give the folder that holds the rubric and the notes.")
        root = Path(home or os.environ.get("NOTESCORE_HOME") or exam_folder / "notescore")
        place = cls(root.resolve(), exam_folder.resolve())
        if place.exists:
            place._check_owner()
        return place

    @classmethod
    def find(cls, exam_folder: Path, home: Path | None = None) -> Self | None:
        """The exam's home, if it has one yet."""
        place = cls.at(exam_folder, home)
        return place if place.exists else None

    @classmethod
    def open(cls, exam_folder: Path, home: Path | None = None) -> Self:
        """The exam's home, made if need be, and closed to other accounts. An exam with bad files gets none."""
        place = cls.at(exam_folder, home)
        if place.exists:
            owner = read_versioned(place._marker, FORMAT)
        else:
            place._check_free()
            owner = {"format": FORMAT, "features": read_exam(place.exam_folder).rubric["feature_key"].to_list()}
        if (settled := owner | {"exam": str(place.exam_folder), "home": str(place.root)}) != owner and place._writable:
            write_json(place._marker, settled)
        place._make_private()
        return place

    @property
    def exists(self) -> bool:
        return self._marker.exists()

    @property
    def decisions_file(self) -> Path:
        return self.root / "decisions.sqlite"

    @property
    def log(self) -> Decisions:
        return Decisions(self.decisions_file)

    @property
    def memory(self) -> Memory:
        elsewhere = "" if self.root == self.exam_folder / "notescore" else f' --home "{self.root}"'
        return Memory(self.root, self.log, f'notescore confirm "{self.exam_folder}"{elsewhere}')

    def read_exam(self, *, decided: bool = True, remember: bool = True, scored: Exam | None = None) -> Exam:
        """The exam's files, once their marks are known to be on the notes and items that they were made on.

        With `decided`, the faculty's decisions are laid over those marks. Without `remember`, nothing is written.
        Where there is no home yet, an exam with marks gets only the part of one that remembers them.
        `scored` is the exam as a grades folder holds it, which stands in while nothing is remembered.
        """
        exam = read_exam(self.exam_folder)
        remember &= self.exists or not exam.labels.is_empty()
        if remember and not self._writable:
            remedy = "Marks are not checked against later edits. Name a writable folder with --home."
            exam = replace(exam, warnings=(*exam.warnings, f"{self.root} can't be written. {remedy}"))
            remember = False
        if remember and self.exists:
            self._make_private()
        exam = self.memory.checked(exam, remember, scored)
        return with_decisions(exam, self.decisions_file) if decided else exam

    @property
    def _marker(self) -> Path:
        return self.root / "home.json"

    @property
    def _nearest(self) -> Path:
        return next(folder for folder in (self.root, *self.root.parents) if folder.exists())

    @property
    def _writable(self) -> bool:
        # Root may write anywhere, but should not where it was told not to. On Windows a folder's mode means nothing.
        allowed = sys.platform == "win32" or bool(self._nearest.stat().st_mode & 0o222)
        return self._nearest.is_dir() and os.access(self._nearest, os.W_OK) and allowed

    def _make_private(self) -> None:
        """No file inside can be reached without the right to enter this folder, whatever its own mode."""
        if (mode := self.root.stat().st_mode) & 0o077 and not mode & stat.S_ISVTX:
            with suppress(PermissionError):  # it is another account's, who chose to share it
                self.root.chmod(mode & 0o700)

    def _check_owner(self) -> None:
        owner = read_versioned(self._marker, FORMAT)
        if self.root.parent == self.exam_folder or owner["exam"] == str(self.exam_folder):
            return
        # An exam that has moved is known by its rubric. But while this very home's exam is there, a copy is another.
        in_use = owner.get("home") == str(self.root) and Path(owner["exam"]).is_dir()
        features = set(read_rubric(self.exam_folder)["feature_key"])
        if in_use or 2 * len(features.intersection(owner["features"])) <= len(owner["features"]):
            raise InputError(
                f"The home {self.root} belongs to another exam, {owner['exam']}. "
                f"Give {self.exam_folder} a home of its own with --home or NOTESCORE_HOME."
            )

    def _check_free(self) -> None:
        if not self._writable:
            raise InputError(
                f"{self._nearest} is not a writable folder, so notescore can't keep its state there. "
                "Name another with --home or NOTESCORE_HOME."
            )
        if self.root.exists() and self.root.stat().st_mode & stat.S_ISVTX:  # such as /tmp
            raise InputError(f"{self.root} is shared by all accounts, and a home is private. Name a folder inside it.")
        # Superseded assets get deleted, so a home must not adopt a folder with files of the same names.
        taken = [name for name in ("assets", "work", "state", "recipe.json") if (self.root / name).exists()]
        if taken and not self.exists:
            raise InputError(f"{self.root} is not a notescore home but holds {taken[0]}. Name an empty folder as home.")
