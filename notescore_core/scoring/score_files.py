"""The CSV files that `score` writes."""

from pathlib import Path
from typing import IO

import polars as pl

from notescore_core.exam.exam import PAIR
from notescore_core.exam.spans import format_location, pair_id
from notescore_core.scoring.grades import ITEM_COLUMNS, TOTAL_COLUMNS, grade, overridden
from notescore_core.scoring.sheets import CHUNK_ROWS, Sheet
from notescore_core.scoring.students import with_own_columns

SUBMISSION, ITEMS, TOTALS = "submission.csv", "items.csv", "totals.csv"
FORMULA = r"^([\t\r]|\s*[=+\-@])"


def write_csv(table: pl.DataFrame, file: Path | IO[bytes], header: bool = True) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    headers = pl.Series(table.columns).str.replace(FORMULA, "'$1")
    safe = table.with_columns(pl.col(pl.String).str.replace(FORMULA, "'$1").replace("", None))
    safe.rename(dict(zip(table.columns, headers, strict=True))).write_csv(file, include_header=header)


def write_grades(sheet: Sheet, decisions: pl.DataFrame, folder: Path) -> None:
    totals: list[pl.DataFrame] = []
    with (folder / ITEMS).open("wb") as file:
        for grades in grade(sheet, decisions):
            write_csv(grades.items.select(ITEM_COLUMNS), file, header=not totals)
            totals.append(grades.totals.select(*TOTAL_COLUMNS, "note_key"))
    write_csv(with_own_columns(pl.concat(totals), sheet.exam.notes).drop("note_key"), folder / TOTALS)


def write_submission(sheet: Sheet, decisions: pl.DataFrame, folder: Path) -> None:
    """This file gets measured against the exam's labels, so they never flow into it. Decisions do."""
    pairs = sheet.answers
    if sheet.test_pairs is not None:
        pairs = sheet.test_pairs.join(pairs, on=PAIR, maintain_order="left")
    with (folder / SUBMISSION).open("wb") as file:
        file.write(b"id,location\n")
        for part in pairs.iter_slices(CHUNK_ROWS):
            ids = part["id"] if "id" in part else _pair_ids(part, sheet)
            locations = [format_location(spans) for spans in overridden(part, decisions)["spans"].to_list()]
            write_csv(pl.DataFrame({"id": ids, "location": locations}), file, header=False)


def _pair_ids(pairs: pl.DataFrame, sheet: Sheet) -> list[str]:
    notes, rubric = sheet.exam.notes, sheet.exam.rubric
    note_ids = pairs["note_key"].replace_strict(notes["note_key"], notes["pn_num"])
    feature_ids = pairs["feature_key"].replace_strict(rubric["feature_key"], rubric["feature_num"])
    return list(map(pair_id, note_ids, feature_ids))
