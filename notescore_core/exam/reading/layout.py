"""Where an exam's tables are and what their columns are called: the usual names, or those in `exam.toml`."""

import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from notescore_core.errors import InputError
from notescore_core.exam.exam import Grading
from notescore_core.exam.reading.columns import LABELS_TABLE, NOTES_TABLE, RUBRIC_TABLE, SEVERAL, Chosen, Kind
from notescore_core.exam.reading.names import folded
from notescore_core.exam.reading.problems import Problems, to_paste
from notescore_core.exam.reading.tables import TABLE_SUFFIXES
from notescore_core.exam.reading.user_files import is_clutter, opening, read_text

FORMAT = 1
_KEYS = {
    kind.section: ["file", "sheet", *(role for role in kind.headers if role != "item")]
    for kind in (RUBRIC_TABLE, NOTES_TABLE, LABELS_TABLE)
} | {"grades": ["pass_percent", "cases_per_student"]}
_KEYS["notes"].append("attempt")


@dataclass(frozen=True)
class Layout:
    folder: Path = Path()
    sections: dict[str, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def load(cls, folder: Path) -> "Layout":
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder. Give the folder that holds the rubric and the notes.")
        path = folder / "exam.toml"
        return cls(folder, _read_settings(path) if path.exists() else {})

    def __getitem__(self, section: str) -> dict[str, Any]:
        return self.sections.get(section, {})

    def grading(self, cases: int) -> Grading:
        grading = Grading(**self["grades"])
        if (grading.cases_per_student or 0) > cases:
            raise InputError(
                f"{self.folder / 'exam.toml'}: cases_per_student is {grading.cases_per_student}, but the rubric has "
                f"only {cases}. Lower it, or add the missing cases."
            )
        return grading

    def columns(self, kind: Kind) -> Chosen:
        return {key: name for key, name in self[kind.section].items() if key in kind.headers}

    def find(self, kind: Kind, problems: Problems) -> Path | None:
        if name := self[kind.section].get("file"):
            if not (self.folder / name).exists():
                raise InputError(
                    f"{self.folder / 'exam.toml'}: [{kind.section}] names the file {name!r}, which does not exist. "
                    f"The folder holds: {self._contents()}."
                )
            return self.folder / name
        paths = [path for path in self._entries() if _could_hold(path, kind)]
        found = [path for stem in kind.stems for path in paths if folded(path.stem) == folded(stem)]
        for other in found[1:]:  # notes.xlsx beside patient_notes.csv may be a source, or a cohort to score
            if folded(other.stem) == folded(found[0].stem):
                raise InputError(
                    f"{self.folder}: {found[0].name} and {other.name} are the same table, and may differ. "
                    "Move all but one out of the folder."
                )
            remedy = "Move it out of the folder, or choose between them with `file` in exam.toml."
            problems.warn(str(other), f"not read, because {found[0].name} is", remedy)
        return found[0] if found else None

    def require(self, kind: Kind, problems: Problems) -> Path:
        if path := self.find(kind, problems):
            return path
        raise InputError(
            f"{self.folder}: {kind.stems[0]}.csv (or .tsv, .xlsx, .parquet) is missing. The folder holds: "
            f"{self._contents()}. Add the file, or name yours {to_paste(kind.section, {'file': 'your file.xlsx'})}"
        )

    def _entries(self) -> list[Path]:
        with opening(self.folder):
            return sorted(path for path in self.folder.iterdir() if not is_clutter(path))

    def _contents(self) -> str:
        return ", ".join(path.name for path in self._entries()[:20]) or "nothing"


def _could_hold(path: Path, kind: Kind) -> bool:
    return kind is NOTES_TABLE if path.is_dir() else path.suffix.lower() in TABLE_SUFFIXES


def _read_settings(path: Path) -> dict[str, dict[str, str]]:
    try:
        settings = _parsed(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{path}: {error}. Write each setting as key = "value", with straight quotes and / in paths.'
        ) from None
    if (version := settings.pop("format", FORMAT)) != FORMAT:
        raise InputError(f"{path}: format {version!r} is not known to this version. Upgrade notescore.")
    problems = Problems()
    for section, entries in settings.items():
        if section not in {*_KEYS, "cases"} or not isinstance(entries, dict):
            remedy = "Put each setting under [rubric], [notes], [labels], [cases] or [grades]."
            problems.error(str(path), f"{section!r} is not a section", remedy)
            continue
        for key, value in entries.items():
            if section in _KEYS and key not in _KEYS[section]:
                remedy = f"The keys of [{section}] are {', '.join(_KEYS[section])}."
                problems.error(str(path), f"[{section}] has the unknown key {key!r}", remedy)
            elif wanted := _wanted(key if section in _KEYS else "", value):
                problems.error(str(path), f"{key} = {value!r} is not {wanted}", "Correct the value.")
    problems.raise_errors()
    return settings


def _parsed(text: str) -> dict[str, Any]:
    """TOML in which a heading may come again, as when a message's lines are pasted at the end. The last wins."""
    settings: dict[str, Any] = {}
    lines = 0
    for block in re.split(r"^(?=[ \t]*\[\w+\])", text, flags=re.MULTILINE):
        for key, value in tomllib.loads("\n" * lines + block).items():  # so that an error gives the file's line
            earlier = settings.get(key)
            settings[key] = earlier | value if isinstance(earlier, dict) else value
        lines += block.count("\n")
    return settings


def _wanted(key: str, value: Any) -> str | None:
    """What a setting has to be, if it is not that."""
    if key == "pass_percent":  # 0.6 is more likely a share than a pass mark
        return None if type(value) in (int, float) and (value == 0 or 1 <= value <= 100) else "a percentage, such as 60"
    if key == "cases_per_student":
        return None if type(value) is int and value > 0 else "a whole number from 1"
    if key == "attempt":
        return None if value in ("first", "last", "each") else '"first", "last" or "each"'
    if key in SEVERAL and isinstance(value, list):
        is_fine = value and all(isinstance(name, str) for name in value) and len(set(value)) == len(value)
        return None if is_fine else "a list of different headers"
    return None if isinstance(value, str) else "text in double quotes"
