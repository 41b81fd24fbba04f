"""Deals unmarked notes into shards. New notes make new shards, so that old ones need no work again."""

import polars as pl

SHARDS = pl.Schema({"note_key": pl.String, "shard": pl.String})


def extend_shards(table: pl.DataFrame, unlabelled: pl.DataFrame, size: int) -> pl.DataFrame:
    new = interleave_cases(unlabelled.join(table, on="note_key", how="anti"))
    number = table["shard"].n_unique() + pl.int_range(pl.len()) // size
    return pl.concat([table, new.select("note_key", shard="s" + number.cast(pl.String).str.zfill(3))])


def interleave_cases(notes: pl.DataFrame) -> pl.DataFrame:
    """Takes a note from each case in turn, so that any head of the frame is a fair sample: keys are hashes."""
    return notes.sort(pl.col("note_key").rank().over("case_num"), "note_key")
