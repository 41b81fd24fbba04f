"""Any table file as rows of text, exactly as its cells hold it."""

import csv
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from notescore_core.errors import InputError
from notescore_core.exam.reading.limits import MAX_FILE_BYTES

if TYPE_CHECKING:
    from fastexcel import ExcelSheet

DELIMITED = (".csv", ".tsv", ".txt")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (*DELIMITED, *WORKBOOKS, ".parquet")
CELL_ERROR = re.compile(r"#(ERROR!|NAME\?|N/A|REF!|VALUE!|DIV/0!|NUM!|NULL!)")
TOP_ROWS = 50  # the header is looked for among these

HeaderScore = Callable[[list[str]], int]


@dataclass(frozen=True)
class Sheet:
    file: str  # as messages name it
    rows: list[list[str]]
    name: str | None = None  # in a workbook
    hidden: bool = False
    first_row: int = 1  # 0 where the column names are not a row of their own

    @property
    def place(self) -> str:
        return self.file if self.name is None else f"{self.file}, sheet {self.name!r}"


def is_clutter(path: Path) -> bool:
    """Hidden files, and those that Office and file managers leave beside the user's."""
    return path.name.startswith((".", "~$")) or path.name.lower() in {"thumbs.db", "desktop.ini", "__macosx"}


def files_under(folder: Path) -> list[Path]:
    entries = sorted(entry for entry in folder.iterdir() if not is_clutter(entry))
    return [file for entry in entries for file in (files_under(entry) if entry.is_dir() else [entry])]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Explains a file that is too large, can't be opened or is not UTF-8."""
    try:
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise InputError(
                f"{path}: {size:,} bytes is over the limit of {MAX_FILE_BYTES:,}. "
                "Split the notes into several files in incoming/."
            )
        yield
    except UnicodeError:
        raise InputError(
            f"{path}: the text is not UTF-8. Save it again: in Excel as 'CSV UTF-8' or as an .xlsx workbook, "
            "in a text editor with the encoding UTF-8."
        ) from None
    except OSError as error:
        raise InputError(
            f"{path}: can't be read ({error.strerror}). Check its name and permissions, and close it in other programs."
        ) from None


def read_text(path: Path) -> str:
    """Line ends stay as they are, since offsets count them."""
    with reading(path):
        return _checked(path.read_bytes().decode("utf-8-sig"))


def _checked(text: str) -> str:
    if "\0" in text[:2]:  # UTF-16 without a byte-order mark would pass for UTF-8
        raise UnicodeError
    return text


def read_sheets(path: Path, header_score: HeaderScore) -> list[Sheet]:
    """`header_score` counts the column names that it knows in a row, which tells a text file's delimiter."""
    suffix = path.suffix.lower()
    with reading(path):
        if suffix in DELIMITED:
            return [_read_delimited(path, header_score)]
        if suffix in WORKBOOKS:
            return _read_workbook(path)
        if suffix == ".parquet":
            return [_read_parquet(path)]
    raise InputError(f"{path}: this kind of file can't be read. Save it as .csv, .tsv, .xlsx or .parquet.")


def _read_delimited(path: Path, header_score: HeaderScore) -> Sheet:
    csv.field_size_limit(MAX_FILE_BYTES)
    rows: list[list[str]] = []
    with path.open(encoding="utf-8-sig", newline="") as file:
        _checked(file.read(2))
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


def _read_workbook(path: Path) -> list[Sheet]:
    import fastexcel

    try:
        book = fastexcel.read_excel(path.read_bytes())
        return [
            _worksheet(str(path), book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string"))
            for name in book.sheet_names
        ]
    except fastexcel.FastExcelError:
        raise InputError(
            f"{path}: not a workbook that can be read. Open it in Excel and save it as .xlsx, without a password."
        ) from None


def _worksheet(file: str, sheet: "ExcelSheet") -> Sheet:
    cells, failures = sheet.to_arrow_with_errors()
    rows = _cells(pl.DataFrame(cells))
    for failure in failures.errors if failures else ():  # a formula's error would otherwise pass for a blank
        row, column = failure.offset_position
        rows[row][column] = "#ERROR!"
    return Sheet(file, rows, sheet.name, sheet.visible != "visible")


def _read_parquet(path: Path) -> Sheet:
    try:
        return sheet_of_frame(pl.read_parquet(path.read_bytes()), str(path))
    except pl.exceptions.PolarsError:
        raise InputError(f"{path}: not a whole Parquet file. Export or copy it again.") from None


def sheet_of_frame(frame: pl.DataFrame, file: str) -> Sheet:
    return Sheet(file, [frame.columns, *_cells(frame)], first_row=0)


def _cells(frame: pl.DataFrame) -> list[list[str]]:
    return [[cell if isinstance(cell, str) else _as_text(cell) for cell in row] for row in frame.iter_rows()]


def _as_text(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bytes):
        return value.decode()
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)
