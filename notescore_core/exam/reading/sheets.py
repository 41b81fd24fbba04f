"""A text file, a Parquet file or a frame as rows of text, exactly as its cells hold it."""

import csv
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import polars as pl

from notescore_core.errors import InputError
from notescore_core.exam.reading.limits import MAX_FILE_BYTES
from notescore_core.exam.reading.user_files import checked_utf8

TOP_ROWS = 50  # the header is looked for among these

HeaderScore = Callable[[list[str]], int]


@dataclass(frozen=True)
class Sheet:
    file: str  # as messages name it
    rows: list[list[str]]
    name: str | None = None  # in a workbook
    hidden: bool = False
    merged: Sequence[tuple[int, int, int]] = ()  # the column, first row and last row of merged cells
    first_row: int = 1  # 0 where the column names are not a row of their own

    @property
    def place(self) -> str:
        return self.file if self.name is None else f"{self.file}, sheet {self.name!r}"


def read_delimited(path: Path, header_score: HeaderScore) -> Sheet:
    """`header_score` counts the column names that it knows in a row, which tells the delimiter."""
    csv.field_size_limit(MAX_FILE_BYTES)
    rows: list[list[str]] = []
    with path.open(encoding="utf-8-sig", newline="") as file:
        checked_utf8(file.read(2))
        file.seek(0)
        delimiter, spaced = _dialect(list(islice(file, TOP_ROWS)), header_score)
        file.seek(0)
        try:
            rows.extend(csv.reader(file, delimiter=delimiter, skipinitialspace=spaced, strict=True))
        except csv.Error:
            raise InputError(
                f"{path}, row {len(rows) + 1}: a cell opens with a quotation mark and does not end with one, so the "
                "rows after it can't be told apart. Close the quote and double each \" inside the cell, or copy the "
                "file again if it was cut short."
            ) from None
    return Sheet(str(path), rows)


def _dialect(lines: list[str], header_score: HeaderScore) -> tuple[str, bool]:
    """The delimiter that brings out the header (failing that, even rows), and whether a space follows it."""

    def fit(delimiter: str) -> tuple[int, int, str, bool]:
        rows = [row for row in csv.reader(lines, delimiter=delimiter) if len(row) > 1] or [[]]
        header = max(rows, key=header_score)
        even = max(Counter(map(len, rows)).values()) if header else 0
        return header_score(header), even, delimiter, all(cell.startswith(" ") for cell in header[1:])

    return max(map(fit, ",;\t|"), key=lambda found: found[:2])[2:]


def read_parquet(path: Path) -> Sheet:
    try:
        return sheet_of_frame(pl.read_parquet(path.read_bytes()), str(path))
    except pl.exceptions.PolarsError:
        raise InputError(f"{path}: not a whole Parquet file. Export or copy it again.") from None


def sheet_of_frame(frame: pl.DataFrame, file: str) -> Sheet:
    return Sheet(file, [frame.columns, *frame_cells(frame)], first_row=0)


def frame_cells(frame: pl.DataFrame) -> list[list[str]]:
    return [[cell if isinstance(cell, str) else _as_text(cell) for cell in row] for row in frame.iter_rows()]


def _as_text(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bytes):
        return value.decode()
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)
