"""Reads the tables that notescore has stored. Apart from files.py, which must import without polars."""

from pathlib import Path

import polars as pl

from notescore_core.files import reading


def read_table(path: Path) -> pl.DataFrame:
    with reading(path):
        return pl.read_parquet(path, glob=False)  # a folder may be called "Exam [2027]"
