"""A page for each student, and a list of the pages for faculty."""

import re
import unicodedata
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import polars as pl

from notescore_core.grades.grades import Grades
from notescore_core.grades.scored import Scored
from notescore_core.grades.students import student_details, students
from notescore_core.reports.grade_tables import standing
from notescore_core.reports.highlight import segments
from notescore_core.reports.pages import render

RESERVED = re.compile(r"con|prn|aux|nul|(com|lpt)\d")  # on Windows, whatever the extension
OWN_NAME = re.compile(
    r"(student|candidate|examinee|learner)?s?(first|given|fore|last|family|sur|full|preferred)?names?"
)


def write_student_pages(scored: Scored, grades: Grades, record: dict[str, Any], index: Path, folder: Path) -> None:
    notes, owners = scored.exam.notes, students(scored.exam.notes)
    # Of the user's columns a student sees only their name: the others may hold remarks, or say who marked them.
    shown = [name for name in student_details(notes, owners) if OWN_NAME.fullmatch(re.sub(r"[\W_]", "", name.lower()))]
    also = {row[0]: " ".join(filter(None, row[1:])) for row in notes[["note_key", *shown]].iter_rows()}
    wording = scored.exam.rubric.select("feature_key", "feature_text", worth="points")
    items = grades.items.join(wording, on="feature_key", maintain_order="left").partition_by("note_key", as_dict=True)
    totals = grades.totals.join(owners, on="note_key", maintain_order="left").join(
        notes.select("note_key", "pn_history"), on="note_key", maintain_order="left"
    )
    notes_of = defaultdict(list)
    for note in totals.iter_rows(named=True):
        notes_of[note["student"]].append(note)
    people = [_student(own, also[own[0]["note_key"]]) for own in notes_of.values()]
    context = {"model": scored.model.name, "final": bool(record["final"]), "draft": scored.model.draft}
    folder.mkdir()
    for student, name in zip(people, file_names([(one["name"], one["key"]) for one in people]), strict=True):
        student["file"] = f"{folder.name}/{name}"
        marked = [_marked(note, items[(note["note_key"],)]) for note in student["notes"]]
        page = render("student.html", student=student, notes=marked, **context)
        (folder / name).write_text(page, encoding="utf-8", newline="")
    index.write_text(render("students.html", students=people, standing=standing(record), **context), encoding="utf-8")


def file_names(people: list[tuple[str, str]]) -> list[str]:
    """From each (name, key), a name that is safe and unique on any file system, even one that ignores case."""
    stems = [re.sub(r"\W+", "-", unicodedata.normalize("NFKC", name))[:48].strip("-") for name, _ in people]
    uses = Counter(stem.casefold() for stem in stems)
    return [
        f"{stem}.html"
        if stem and uses[stem.casefold()] == 1 and not RESERVED.fullmatch(stem.casefold())
        else f"{stem or 'student'}--{key}.html"
        for stem, (_, key) in zip(stems, people, strict=True)
    ]


def _student(notes: list[dict[str, Any]], also: str) -> dict[str, Any]:
    sums = {name: sum(note[name] for note in notes) for name in ("points", "max_points", "pending")}
    share = sums["points"] / sums["max_points"] if sums["max_points"] else None
    return {"name": notes[0]["name"], "also": also, "key": notes[0]["note_key"], "notes": notes, "share": share, **sums}


def _marked(note: dict[str, Any], items: pl.DataFrame) -> dict[str, Any]:
    """The note in stretches, each with the items it is evidence for and those whose evidence ends with it."""
    rows = items.to_dicts()
    stretches = segments(note["pn_history"], {str(number): row["spans"] for number, row in enumerate(rows, start=1)})
    following = [stretch.names for stretch in stretches[1:]] + [()]
    ending = [[name for name in now.names if name not in then] for now, then in zip(stretches, following, strict=False)]
    return {**note, "rows": rows, "stretches": list(zip(stretches, ending, strict=True))}
