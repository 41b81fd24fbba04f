"""Writes CSV files in which the users' text stays text."""

from pathlib import Path
from typing import IO

import polars as pl

FORMULA = r"^([\t\r]|\s*[=+\-@])"


def write_csv(table: pl.DataFrame, file: Path | IO[bytes], header: bool = True) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    headers = pl.Series(table.columns).str.replace(FORMULA, "'$1")
    safe = table.with_columns(pl.col(pl.String).str.replace(FORMULA, "'$1").replace("", None))
    safe.rename(dict(zip(table.columns, headers, strict=True))).write_csv(file, include_header=header)
