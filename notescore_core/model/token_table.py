"""Tokenized notes to and from data frames."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from notescore_core.exam.exam import SPANS
from notescore_core.exam.identity import canonical_id
from notescore_core.model.tokens import NoteTokenizer, TokenizedNote

TOKENS = pl.Schema({"note_key": pl.String(), "ids": pl.List(pl.Int32), "offsets": SPANS})


def tokenize_notes(tokenizer: NoteTokenizer, notes: pl.DataFrame) -> list[TokenizedNote]:
    return tokenizer.tokenize(notes["note_key"], map(canonical_id, notes["case_num"]), notes["pn_history"])


def to_table(tokenized: Sequence[TokenizedNote]) -> pl.DataFrame:
    if not tokenized:
        return TOKENS.to_frame()
    lengths = np.array([len(note.ids) for note in tokenized])
    rows = pl.DataFrame({"note_key": [note.key for note in tokenized]}).with_row_index("row")
    tokens = pl.DataFrame(
        {
            "row": np.repeat(rows["row"].to_numpy(), lengths),
            "ids": np.concatenate([note.ids for note in tokenized]),
            "offsets": np.concatenate([note.offsets for note in tokenized]),
        },
        schema_overrides={"ids": pl.Int32, "offsets": SPANS.inner},
    )
    table = rows.join(tokens.group_by("row").agg("ids", "offsets"), on="row", how="left", maintain_order="left")
    return table.select("note_key", pl.col("ids", "offsets").fill_null([])).cast(TOKENS)


def from_table(table: pl.DataFrame, notes: pl.DataFrame) -> list[TokenizedNote]:
    """The table's notes that are among `notes`, in the table's order."""
    table = table.join(notes.select("note_key", "case_num", "pn_history"), on="note_key", maintain_order="left")
    lengths = table["ids"].list.len().to_numpy().astype(np.int64)
    ids = table["ids"].explode().drop_nulls().to_numpy(writable=True)
    offsets = table["offsets"].explode().drop_nulls().to_numpy(writable=True).reshape(-1, 2)
    ends = np.cumsum(lengths)
    rows = table.select("note_key", "case_num", "pn_history").iter_rows()
    return [
        TokenizedNote(key, canonical_id(case), text, ids[start:end], offsets[start:end])
        for (key, case, text), start, end in zip(rows, ends - lengths, ends, strict=True)
    ]
