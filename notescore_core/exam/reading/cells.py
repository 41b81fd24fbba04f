"""What a cell holds: a number, a yes or no, a mark, running text, or a spreadsheet's error."""

import re
from collections.abc import Iterable

from notescore_core.exam.reading.problems import RowError

YES = {"yes", "y", "true", "t", "1", "1.0", "1,0", "found", "present", "✓", "✔", "☑"}
NO = {"no", "n", "false", "f", "0", "0.0", "0,0", "not found", "absent", "missing", "✗", "✘", "☐"}
BROKEN = "#ERROR!"  # stands for any error in a workbook, and for a formula that was saved without its value

_ERRORS = {BROKEN, "#NAME?", "#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!"}
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_WORD = re.compile(r"[^\W\d]{2}")
_GRADES = re.compile(
    r"[a-f][-+]?|yes|no|true|false|(clear |borderline )?(pass|fail)(ed)?|borderline|good|excellent"
    r"|(un)?satisfactory|(in)?completed?|not yet graded|absent",
    re.IGNORECASE,
)


def as_number(cell: str) -> float | None:
    value = cell.strip().replace("−", "-").replace("–", "-")
    return float(value.replace(",", ".")) if _NUMBER.fullmatch(value) else None


def is_figure(cell: str) -> bool:
    """True of 7, 7/10, 85% or a date in digits."""
    return any(map(str.isdigit, cell)) and not any(map(str.isalpha, cell))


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
    return bool(filled) and all(is_figure(cell) or _GRADES.fullmatch(cell) for cell in filled)


def are_text(cells: list[str]) -> bool:
    """Whether a column holds what people wrote, rather than names, dates or one question over and over."""
    filled = [cell for cell in cells[:500] if cell.strip(" -")]
    prose = [cell for cell in filled if "\n" in cell or sum(map(bool, map(_WORD.search, cell.split()[:9]))) > 2]
    return 0 < len(filled) <= 2 * len(prose) and (len(set(prose)) > 1 or len(prose) <= 2) and not are_grades(filled)
