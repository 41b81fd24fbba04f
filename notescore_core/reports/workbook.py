"""The grades as an Excel workbook."""

from pathlib import Path
from typing import Any

import polars as pl
from xlsxwriter import Workbook

from notescore_core.grades.final import decision_table
from notescore_core.grades.grades import Grades
from notescore_core.grades.results import Results
from notescore_core.grades.scored import Scored
from notescore_core.reports.grade_tables import analysis, by_item, by_note, by_student, standing

HEADER = {"bold": True, "font_color": "#FFFFFF", "bg_color": "#1F5FA8", "valign": "vcenter"}
WAITING = {"bg_color": "#FDF0C8", "font_color": "#7D5200"}
TWO_DECIMALS = "Confidence", "Difficulty", "Discrimination", "Mean", "Standard deviation", "Cronbach's alpha"
NUMBER_FORMATS = {"Percent": "0.00%", **dict.fromkeys(TWO_DECIMALS, "0.00")}
WIDEST = 60  # characters
GLOSSARY = {
    "Out of": "The most points for the notes that were handed in. A case with no note is blank and adds nothing.",
    "Result": "Incomplete with too few cases, fail on a critical item, and otherwise by the pass mark, if any.",
    "Confidence": "The model's chance of being right about found or not found; 1 where faculty decided.",
    "Difficulty": "The share of students who earned the item: the higher, the easier. Empty notes are left out.",
    "Discrimination": "The correlation of the item with the rest of its case's points. Blank if either never varies.",
    "Cronbach's alpha": "Internal consistency of a case's items; for All cases, of the cases' totals.",
}


def write_workbook(
    scored: Scored, grades: Grades, results: Results, decisions: pl.DataFrame, record: dict[str, Any], path: Path
) -> None:
    items, cases = analysis(grades, scored.exam)
    decided = decision_table(scored, decisions)
    decided.columns = ["Note", "Case", "Item", "Found", "Location", "Source", "Who", "When", "Model", "Comment"]
    tables = {
        "Totals by student": by_student(grades, results, scored.exam),
        "Totals by case": by_note(grades, scored.exam),
        "Items": by_item(grades, scored.exam),
        "Item analysis": items,
        "Reliability": cases,
        "Decisions": decided,
    }
    with Workbook(path, {"constant_memory": True, "tmpdir": path.parent, "strings_to_formulas": False}) as book:
        for name, table in tables.items():
            _add_table(book, name, table).autofilter(0, 0, table.height, table.width - 1)
        _add_table(book, "About", _about(scored, record)).set_column(1, 1, 2 * WIDEST)


def _about(scored: Scored, record: dict[str, Any]) -> pl.DataFrame:
    final, mark = record["final"] or {}, scored.exam.grading.pass_percent
    facts = {
        "Standing": standing(record),
        "Made final by": final.get("who"),
        "Reason": final.get("reason"),
        "Evidence": final["evidence"]["summary"] if final else None,
        "Pass mark": None if mark is None else f"{mark:g}%",
        "Model": scored.model.name,
        "Scored at": scored.scored_at,
        **GLOSSARY,
    }
    return pl.DataFrame({"About": list(facts), "These grades": list(facts.values())}).drop_nulls()


def _add_table(book: Workbook, name: str, table: pl.DataFrame) -> Any:
    page = book.add_worksheet(name)
    page.freeze_panes(1, 1)
    page.set_row(0, 22)
    header = book.add_format(HEADER)
    for place, column in enumerate(table):
        numbers = book.add_format({"num_format": NUMBER_FORMATS.get(column.name, "General")})
        longest = max(map(len, column.drop_nulls()), default=0) if column.dtype == pl.String else 0
        page.set_column(place, place, min(max(len(column.name) + 4, longest + 2), WIDEST), numbers)
        page.write_string(0, place, _plain(column.name), header)
        if column.name == "Awaiting review":
            waits = {"type": "cell", "criteria": "not equal to", "value": "FALSE" if column.dtype == pl.Boolean else 0}
            page.conditional_format(1, place, max(table.height, 1), place, waits | {"format": book.add_format(WAITING)})
    for row, values in enumerate(table.iter_rows(), start=1):
        for place, value in enumerate(values):
            # write() would take "{=...}" for a formula and "http://..." for a link.
            if isinstance(value, str) and value:
                page.write_string(row, place, _plain(value))
            elif isinstance(value, bool):
                page.write_boolean(row, place, value)
            elif isinstance(value, int | float):
                page.write_number(row, place, value)
    return page


def _plain(text: str) -> str:
    """XlsxWriter passes text between <r> and </r> into the file as XML."""
    return f" {text}" if text.startswith("<r>") else text
