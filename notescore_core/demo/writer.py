"""Writes the demo exam in the competition's layout."""

import csv
import io
import random
from collections.abc import Iterable, Sequence
from pathlib import Path

from notescore_core.demo.composer import Student, compose, load_cases
from notescore_core.errors import InputError
from notescore_core.exam.spans import format_location, pair_id
from notescore_core.files import replacing

README = """\
# Demo exam

This exam is synthetic. Its cases, rubric and phrases are model-written, and a seeded program composed the notes and
their labels from them. No student or patient is real. Scores on it show that notescore works, not how accurate it will
be on real notes.

| File | Holds |
|---|---|
| `features.csv` | the rubric, with points |
| `patient_notes.csv` | one note for each student and case |
| `train.csv` | labels for the first notes; the others are unlabelled |
"""


def write_demo_exam(folder: Path, *, labelled: int = 150, unlabelled: int = 150, seed: int = 0) -> None:
    """Counts are of notes, spread evenly over the cases. With the same seed, a larger exam extends a smaller one."""
    contents = {name: text.encode() for name, text in _exam_files(labelled, unlabelled, seed).items()}
    _refuse_to_overwrite(folder, contents)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in contents.items():
            if not (folder / name).exists():
                with replacing(folder / name) as partial:
                    partial.write_bytes(content)
    except OSError as error:
        raise InputError(f"{folder}: cannot write the demo here ({error.strerror}). Choose another folder.") from error


def _refuse_to_overwrite(folder: Path, contents: dict[str, bytes]) -> None:
    for name in contents:
        for path in folder.glob(f"{Path(name).stem}.*"):
            if path.name != name or path.read_bytes() != contents[name]:
                raise InputError(f"{path} is not the demo's own file, or has been edited. Give the demo a new folder.")


def _exam_files(labelled: int, unlabelled: int, seed: int) -> dict[str, str]:
    cases = load_cases()
    rubric = [
        (_feature_num(case_num, index), case_num, feature.text, f"{feature.points:g}")
        for case_num, case in enumerate(cases)
        for index, feature in enumerate(case.features)
    ]
    notes, labels = [], []
    for number in range(labelled + unlabelled):
        seat, case_num = divmod(number, len(cases))
        student = Student.draw(random.Random(f"{seed} student {seat}"))
        note = compose(cases[case_num], student, random.Random(f"{seed} note {number}"))
        notes.append((number, case_num, note.text, f"S{seat + 1:03}"))
        for index, spans in enumerate(note.spans if number < labelled else []):
            pn_num, feature_num = f"{number:05}", _feature_num(case_num, index)
            annotation = [" ".join(note.text[start:end] for start, end in spans)] if spans else []
            location = [format_location(spans)] if spans else []
            labels.append((pair_id(pn_num, feature_num), case_num, pn_num, feature_num, annotation, location))
    return {
        "README.md": README,
        "features.csv": _csv(("feature_num", "case_num", "feature_text", "points"), rubric),
        "patient_notes.csv": _csv(("pn_num", "case_num", "pn_history", "student"), notes),
        "train.csv": _csv(("id", "case_num", "pn_num", "feature_num", "annotation", "location"), labels),
    }


def _feature_num(case_num: int, index: int) -> str:
    return f"{case_num}{index:02}"


def _csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO(newline="")
    csv.writer(text).writerows([header, *rows])
    return text.getvalue()
