"""Where in a note an item's evidence may lie."""

import polars as pl

from notescore_core.exam.exam import PAIR, SECTION_RANGES, SECTIONS, with_rules


def section_ranges(notes: pl.DataFrame) -> pl.DataFrame:
    """`note_key, case_num, section, start, end` for each section of each note, in the order of its text."""
    ranges = pl.col(SECTIONS) if SECTIONS in notes.columns else pl.lit(None, SECTION_RANGES).alias(SECTIONS)
    return notes.select("note_key", "case_num", ranges).explode(SECTIONS).drop_nulls(SECTIONS).unnest(SECTIONS)


def evidence_ranges(notes: pl.DataFrame, rubric: pl.DataFrame) -> pl.DataFrame:
    """`note_key, feature_key, start, end` for the pairs that only one section can earn. Others have the whole note."""
    ranges = section_ranges(notes).join(with_rules(rubric), on=["case_num", "section"], maintain_order="left_right")
    return ranges.select(*PAIR, "start", "end")


def within_sections(scores: pl.DataFrame, notes: pl.DataFrame, rubric: pl.DataFrame) -> pl.DataFrame:
    """Token scores, with a probability of 0 for each token outside its item's section."""
    if SECTIONS not in notes.columns:
        return scores
    ranges = evidence_ranges(notes, rubric).unique(PAIR).rename({"start": "first", "end": "last"})
    outside = (pl.col("start") < pl.col("first")) | (pl.col("end") > pl.col("last"))
    return (
        scores.join(ranges, on=PAIR, how="left", maintain_order="left")
        .with_columns(probability=pl.when(outside).then(0).otherwise("probability"))
        .drop("first", "last")
    )
