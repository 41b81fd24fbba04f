"""Ids and names as people and spreadsheets spell them."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

from notescore_core.exam.identity import canonical_id
from notescore_core.exam.reading.cells import refuse_errors
from notescore_core.exam.reading.problems import RowError, listed, shown, to_paste

_AS_DECIMAL = re.compile(r"([0-9]+)[.,]0+")
_AS_EXPONENT = re.compile(r"[0-9](?:[.,]([0-9]+))?E\+([0-9]{2})")
_FILLER = {"case", "station", "note", "notes"}
TOTAL_WORDS = {"total", "totals", "subtotal", "subtotals", "sum"}
_LIKE_TOTAL = "maximum max overall possible pass passing average mean median count"
_AROUND_TOTAL = (
    "sub grand points point marks mark score available out of for the this station case section item items class "
    "students responses"
)


def words(name: str) -> list[str]:
    """The words and numbers of a name, without regard to capitals, punctuation or leading zeros."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return [canonical_id(word) for word in re.findall(r"\d+|[^\W\d_]+", folded)]


def folded(name: str) -> str:
    """`Student ID`, `student_id` and `StudentID` fold to the same string."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold().replace("#", "no"))


def is_total(cell: str, names: str = "") -> bool:
    """True of `Total score (out of 9)`, but not of `Total knee replacement` or of Max. It may hold any of `names`."""
    rest = {word for word in words(cell) if not word.isdigit()} - set(_AROUND_TOTAL.split())
    named = rest - set(words(names))
    return cell.strip() != "Max" and (
        bool(rest and rest <= {*TOTAL_WORDS, *_LIKE_TOTAL.split()}) or bool(named and named <= TOTAL_WORDS)
    )


def clean_id(cell: str) -> str:
    """An id without the spaces, or the `.0`, that a spreadsheet adds."""
    if cell.isalnum():
        return cell
    refuse_errors(cell)
    value = " ".join(unicodedata.normalize("NFC", cell).replace("\u200b", "").replace("\ufeff", "").split())
    if exponent := _AS_EXPONENT.fullmatch(value):
        if int(exponent[2]) > max(2, len(exponent[1] or "")):
            raise RowError(
                f"the id {shown(value)} was rounded by a spreadsheet",
                "Format the column as text, enter the ids again and save.",
            )
        value = str(float(value.replace(",", ".")))
    return whole[1] if (whole := _AS_DECIMAL.fullmatch(value)) else value


def student_key(student: str) -> str:
    """People type their own ids: `AB 123` and `ab123` are one student, and so are `007` and `7`."""
    return canonical_id("".join(unicodedata.normalize("NFKC", student).casefold().split()))


def id_within_case(first: str, second: str) -> str:
    """The id of a student's note on a case, or of a case's item. No spreadsheet takes `12_3` for a date."""
    return f"{canonical_id(first)}_{canonical_id(second)}"


class Cases:
    """Finds the rubric's case that a cell, header, sheet or folder names: `Station 01` names case `1`."""

    def __init__(self, cases: Iterable[str], other_names: Mapping[str, str]) -> None:
        self.all = list(dict.fromkeys(cases))
        self._exact = {canonical_id(case): case for case in self.all}
        self._loose: dict[tuple[str, ...], str | None] = {}
        for case in self.all:
            self._loose[_gist(case)] = None if _gist(case) in self._loose else case
        self._other_names = {tuple(words(name)): case for name, case in other_names.items()}

    def find(self, name: str) -> str | None:
        if self._other_names:
            name = self._other_names.get(tuple(words(name)), name)
        return self._exact.get(canonical_id(name)) or (self._loose.get(_gist(name)) if _gist(name) else None)

    def is_other_name(self, name: str) -> bool:
        return tuple(words(name)) in self._other_names

    def named(self, cell: str) -> str:
        name = clean_id(cell)
        if case := self.find(name):
            return case
        other = name if 0 < len(name) <= 40 and len(self.all) == 1 else "other name"
        raise RowError(
            f"the case {shown(name)} is not in the rubric" if name else "the case is blank",
            f"Use one of the rubric's cases ({listed(self.all)}), or give its other name "
            + to_paste("cases", {other: self.all[0]}),
        )


def _gist(name: str) -> tuple[str, ...]:
    return tuple(word for word in words(name) if word not in _FILLER)
