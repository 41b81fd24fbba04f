"""The CSV files that `score` writes."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from notescore_core.csv_files import write_csv
from notescore_core.exam.exam import PAIR, Exam
from notescore_core.exam.spans import format_location, pair_id
from notescore_core.grades.grades import ITEM_COLUMNS, TOTAL_COLUMNS, Grades, grade, overridden
from notescore_core.grades.results import Results
from notescore_core.grades.scored import CHUNK_ROWS, Scored
from notescore_core.grades.students import beside, with_own_columns

FILES = SUBMISSION, ITEMS, TOTALS, RESULTS = "submission.csv", "items.csv", "totals.csv", "students.csv"


def write_items(scored: Scored, decisions: pl.DataFrame, folder: Path) -> Grades:
    """Returns the grades. Their items, which may be millions, are kept only if reports need them."""
    parts: list[Grades] = []
    with (folder / ITEMS).open("wb") as file:
        for grades in grade(scored, decisions):
            write_csv(grades.items.select(ITEM_COLUMNS), file, header=not parts)
            parts.append(grades if scored.reports else replace(grades, items=grades.items.clear()))
    return Grades.joined(parts)


def write_totals(grades: Grades, results: Results, exam: Exam, folder: Path) -> None:
    notes = grades.totals.select(*TOTAL_COLUMNS, "note_key")
    write_csv(with_own_columns(notes, exam.notes).drop("note_key"), folder / TOTALS)
    figures = results.table.select(
        pl.col("name").alias("student"), "points", "max_points", "percent", "result", "pending"
    )
    write_csv(beside(figures, [*results.subscores, results.table["why"], *results.details]), folder / RESULTS)


def write_submission(scored: Scored, decisions: pl.DataFrame, folder: Path) -> None:
    """This file gets measured against the exam's marks, so they never flow into it. Decisions do."""
    pairs = scored.unaided
    if scored.test_pairs is not None:
        pairs = scored.test_pairs.join(pairs, on=PAIR, maintain_order="left")
    with (folder / SUBMISSION).open("wb") as file:
        file.write(b"id,location\n")
        for part in pairs.iter_slices(CHUNK_ROWS):
            ids = part["id"] if "id" in part else _pair_ids(part, scored)
            locations = [format_location(spans) for spans in overridden(part, decisions)["spans"].to_list()]
            write_csv(pl.DataFrame({"id": ids, "location": locations}), file, header=False)


def _pair_ids(pairs: pl.DataFrame, scored: Scored) -> list[str]:
    notes, rubric = scored.exam.notes, scored.exam.rubric
    note_ids = pairs["note_key"].replace_strict(notes["note_key"], notes["pn_num"])
    feature_ids = pairs["feature_key"].replace_strict(rubric["feature_key"], rubric["feature_num"])
    return list(map(pair_id, note_ids, feature_ids))
