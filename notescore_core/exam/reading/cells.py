"""What a cell holds: a number, a yes or no, a mark, running text, or a spreadsheet's error."""

import re
from collections.abc import Iterable

from notescore_core.exam.reading.problems import RowError

YES = {"yes", "y", "true", "t", "1", "1.0", "1,0", "found", "present", "✓", "✔", "☑"}
NO = {"no", "n", "false", "f", "0", "0.0", "0,0", "not found", "absent", "missing", "✗", "✘", "☐"}
BROKEN = "#ERROR!"  # stands for any error in a workbook, and for a formula that was saved without its value
TOTAL_WORDS = {"total", "totals", "subtotal", "subtotals", "sum"}

_ERRORS = {BROKEN, "#NAME?", "#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!"}
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_GRADES = re.compile(
    r"[\W\d]*\d[\W\d]*|[a-f][-+]?|yes|no|true|false|(clear |borderline )?(pass|fail)(ed)?|borderline|good|excellent"
    r"|(un)?satisfactory|(in)?completed?|not yet graded|absent",
    re.IGNORECASE,
)


def as_number(cell: str) -> float | None:
    value = cell.strip().replace("−", "-").replace("–", "-")
    return float(value.replace(",", ".")) if _NUMBER.fullmatch(value) else None


def refuse_errors(*cells: str) -> None:
    if any(len(cell) < 8 and cell in _ERRORS for cell in cells):
        raise RowError(
            "a cell is a spreadsheet error, or a formula that was saved without its value",
            "Open the file in a spreadsheet and save it, which stores the values. Where it shows an error such as "
            "#NAME?, enter the text again, with ' before a first - or =.",
        )


def are_grades(cells: Iterable[str]) -> bool:
    """Whether a column holds only results, such as 7/10 or Pass. An empty one does not."""
    filled = [cell.strip() for cell in cells if cell.strip(" -")]
    return bool(filled) and all(len(cell) < 30 and _GRADES.fullmatch(cell) for cell in filled)


def are_text(cells: list[str]) -> bool:
    """Whether a column holds what people wrote, rather than names, dates or a status."""
    filled = [cell for cell in cells[:500] if cell.strip(" -")]
    words = sum(sum(bool(re.search(r"[^\W\d]{3}", word)) for word in cell.split()[:9]) for cell in filled)
    return words > 2 * len(filled) and 2 * len(set(filled)) >= len(filled) and not are_grades(filled)
