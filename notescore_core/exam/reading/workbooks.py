"""The cells of an .xlsx workbook.

fastexcel reads the values, into a grid that reaches to a sheet's farthest cell. It knows nothing of merged cells, and
takes a formula without a stored value for a blank. So each sheet's XML is looked over first.
"""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

import polars as pl

from notescore_core.errors import InputError
from notescore_core.exam.reading.cells import BROKEN
from notescore_core.exam.reading.limits import MAX_BLANK_CELLS
from notescore_core.exam.reading.sheets import Sheet, frame_cells
from notescore_core.exam.reading.user_files import unzipped

Cell = tuple[int, int]  # its row and column, from 0


@dataclass
class _Outline:
    height: int = 0
    width: int = 0
    filled: int = 0
    unstored: list[Cell] = field(default_factory=list)
    merged: list[tuple[int, int, int]] = field(default_factory=list)


def read_workbook(path: Path) -> list[Sheet]:
    import fastexcel

    content = path.read_bytes()
    try:
        archive, sheets = unzipped(path, io.BytesIO(content)), []
        book = fastexcel.read_excel(content)
        for name, part in _parts(archive):
            outline = _outline(archive.open(part))
            _refuse_strays(f"{path}, sheet {name!r}", outline)
            if outline.filled:
                loaded = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
                sheets.append(
                    Sheet(str(path), _rows(loaded, outline), name, loaded.visible != "visible", outline.merged)
                )
        return sheets
    except (fastexcel.FastExcelError, BadZipFile, ZlibError, KeyError, ValueError, ElementTree.ParseError):
        raise InputError(
            f"{path}: not a workbook that can be read. Open it in Excel and save it as .xlsx, without a password."
        ) from None


def _parts(archive: ZipFile) -> Iterator[tuple[str, str]]:
    """Each sheet's name, and its file in the archive."""
    links = {link.get("Id"): link.attrib for link in ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))}
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        for target in (links[link]["Target"] for key, link in sheet.items() if key.endswith("}id")):
            yield sheet.attrib["name"], target[1:] if target.startswith("/") else f"xl/{target}"


def _outline(xml: IO[bytes]) -> _Outline:
    outline, row = _Outline(), -1
    for _, element in ElementTree.iterparse(xml):
        if element.tag.endswith("}mergeCell"):
            corners = [_cell(name) for name in element.attrib["ref"].split(":")]
            outline.merged.append((corners[0][1], corners[0][0], corners[-1][0]))
        elif element.tag.endswith("}row"):
            row, column = int(element.get("r", row + 2)) - 1, -1
            for cell in element:
                row, column = _cell(name) if (name := cell.get("r")) else (row, column + 1)
                if not len(cell):  # it is only formatted
                    continue
                outline.filled += 1
                outline.height, outline.width = max(outline.height, row + 1), max(outline.width, column + 1)
                if cell[0].tag.endswith("}f"):
                    value = cell.findtext("{*}v")
                    if value is None or not (value or cell.get("t") == "str"):
                        outline.unstored.append((row, column))
            element.clear()
    return outline


def _cell(name: str) -> Cell:
    letters, column = re.sub(r"\d", "", name), 0
    for letter in letters.upper():
        column = column * 26 + ord(letter) - ord("A") + 1
    return int(name[len(letters) :]) - 1, column - 1


def _refuse_strays(place: str, outline: _Outline) -> None:
    if max(outline.height, 100) * outline.width > MAX_BLANK_CELLS + 20 * outline.filled:
        raise InputError(
            f"{place}: its {outline.filled:,} cells are spread over {outline.height:,} rows and {outline.width:,} "
            "columns. Ctrl+End goes to the far corner: delete the stray rows and columns outside the table, and save."
        )


def _rows(sheet: Any, outline: _Outline) -> list[list[str]]:
    values, failures = sheet.to_arrow_with_errors()
    left = sheet.available_columns()[0].absolute_index if sheet.width else 0  # blank columns before it are cut off
    rows = [[""] * left + row + [""] * (outline.width - left - len(row)) for row in frame_cells(pl.DataFrame(values))]
    rows += [[""] * outline.width for _ in range(len(rows), outline.height)]
    errors = [failure.offset_position for failure in failures.errors] if failures else []
    for row, column in (*outline.unstored, *((row, left + column) for row, column in errors)):
        rows[row][column] = BROKEN
    return rows
