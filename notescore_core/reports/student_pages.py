"""A page for each student, and a list of the pages for faculty."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from notescore_core.exam.exam import Exam
from notescore_core.exam.points import SUM, most_points
from notescore_core.exam.sections import section_ranges
from notescore_core.grades.grades import Grades
from notescore_core.grades.results import Results
from notescore_core.grades.scored import Scored
from notescore_core.grades.students import students
from notescore_core.grades.wording import READABLE
from notescore_core.reports.grade_tables import standing
from notescore_core.reports.highlight import segments
from notescore_core.reports.pages import render

RESERVED = re.compile(r"con|prn|aux|nul|(com|lpt)\d")  # on Windows, whatever the extension
# Not `reason`, which is for faculty and may speak of another student's note.
SHOWN = "found", "points", "worth", "fails", "evidence", "spans", "needs_review", "decided_by"
Row = dict[str, Any]


def write_student_pages(
    scored: Scored, grades: Grades, results: Results, record: Row, index: Path, folder: Path
) -> None:
    """Of the user's columns a student sees only their name: the others may hold remarks, or say who marked them."""
    notes_of = defaultdict(list)
    for note in _notes(grades, scored.exam):
        notes_of[note["student"]].append(note)
    people = results.table.to_dicts()
    context = {"model": scored.model.name, "final": bool(record["final"]), "draft": scored.model.draft}
    folder.mkdir()
    for student, name in zip(people, file_names([(one["name"], one["note_key"]) for one in people]), strict=True):
        student["file"] = f"{folder.name}/{name}"
        page = render("student.html", student=student, notes=map(_marked, notes_of[student["student"]]), **context)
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


def _notes(grades: Grades, exam: Exam) -> Iterator[Row]:
    """Each note's total with its text, and with its `rows` of items, `subscores` and sections' `headings`."""
    rules = exam.rubric.select(
        *("feature_key", "section", "critical", "group", "group_max"),
        wording=READABLE,
        number=pl.int_range(1, pl.len() + 1).over("case_num"),
    )
    members = pl.col("number").cast(pl.String).str.join(", ").over(exam.rubric["case_num"], "group")
    rules = rules.with_columns(members=members)
    items = _by_note(grades.items.select("note_key", "feature_key", *SHOWN), rules, "feature_key")
    subscores = _by_note(grades.subscores, most_points(exam.rubric, "section"), "case_num", "section")
    headings = defaultdict[str, dict[int, str]](dict)
    for key, start, section in section_ranges(exam.notes).select("note_key", "start", "section").iter_rows():
        headings[key][start] = section
    unstopped = grades.items.group_by("note_key").agg(unstopped=SUM)
    totals = grades.totals.drop("failed")
    for other in (students(exam.notes), exam.notes.select("note_key", "pn_history"), unstopped):
        totals = totals.join(other, on="note_key", maintain_order="left")
    for note in totals.iter_rows(named=True):
        key = note["note_key"]
        yield note | {"rows": items[key], "subscores": subscores[key], "headings": headings[key]}


def _by_note(table: pl.DataFrame, other: pl.DataFrame, *on: str) -> dict[str, list[Row]]:
    return defaultdict(list, table.join(other, on=on, maintain_order="left").rows_by_key("note_key", named=True))


def _marked(note: Row) -> Row:
    """The note in stretches, each with the items it is evidence for and those whose evidence ends with it."""
    spans = {str(row["number"]): row["spans"] for row in note["rows"]}
    stretches = segments(note["pn_history"], spans | {"headings": [(start, start) for start in note["headings"]]})
    following = [stretch.names for stretch in stretches[1:]] + [()]
    ending = [[name for name in now.names if name not in then] for now, then in zip(stretches, following, strict=False)]
    return note | {"stretches": list(zip(stretches, ending, strict=True))}
