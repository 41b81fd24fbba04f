"""Out-of-fold errors in the user's terms: ids, words and marks."""

from pathlib import Path

import polars as pl

from notescore_core.csv_files import write_csv
from notescore_core.errors import InputError
from notescore_core.exam.exam import PAIR, Exam
from notescore_core.files import replacing
from notescore_core.metrics.counts import pair_counts
from notescore_core.reports.output import PRIVATE_FILE
from notescore_core.scoring.items import to_items
from notescore_core.scoring.suspects import measured_marks

KINDS = {"missed": "missed", "extra": "found where the mark says absent", "words": "found in other words"}


def error_table(exam: Exam, out_of_fold: pl.DataFrame, suspects: pl.DataFrame) -> pl.DataFrame:
    """Wrong decisions, in the order of `suspects`; then right ones with other words, the most different first."""
    marks = measured_marks(exam, out_of_fold)
    counts = pair_counts(out_of_fold, marks).with_columns(wrong_characters=pl.col("fp") + pl.col("fn"))
    kind = pl.when(~pl.col("predicted")).then(pl.lit("missed")).when("gold").then(pl.lit("words"))
    size = pl.when(pl.col("suspicion").is_null()).then("wrong_characters")  # ties keep the order of `suspects`
    errors = (
        counts.filter((pl.col("gold") != pl.col("predicted")) | (pl.col("wrong_characters") > 0))
        .join(suspects, on=PAIR, how="left")
        .sort("suspicion", size, *PAIR, descending=True, nulls_last=True)
        .with_columns(kind=kind.otherwise(pl.lit("extra")))
    )

    def looked_up(table: pl.DataFrame, *keys: str) -> pl.DataFrame:
        return errors.select(PAIR).join(table, on=keys or PAIR, how="left", maintain_order="left")

    def quoted(answers: pl.DataFrame, prefix: str) -> pl.DataFrame:
        items = to_items(looked_up(answers).with_columns(confidence=1.0, needs_review=False), exam.notes, exam.rubric)
        return items.select(pl.col("found", "evidence", "location").name.prefix(prefix))

    notes, items = looked_up(exam.notes, "note_key"), looked_up(exam.rubric, "feature_key")
    answers = looked_up(out_of_fold)
    return pl.DataFrame(
        [
            *notes["pn_num", "case_num"],
            *items["feature_num", "feature_text"],
            errors["kind"],
            *quoted(marks, "mark_"),
            *quoted(out_of_fold, "model_"),
            *answers["confidence", "fold"],
            *errors["suspicion", "wrong_characters"],
            looked_up(exam.labels.filter(source="review"))["found"].alias("review_found"),
            notes["pn_history"],
        ]
    )


def write_error_table(table: pl.DataFrame, path: Path) -> None:
    """It holds notes, so no other account may read it. It replaces only an earlier one, and never an exam's file."""
    if path.exists() and not path.read_bytes().startswith(",".join(table.columns).encode()):
        raise InputError(f"{path} exists, and is not a table of errors. Give --out another name.")
    with replacing(path) as partial:
        partial.touch(PRIVATE_FILE)
        with partial.open("wb") as file:
            write_csv(table.with_columns(pl.col(pl.Float64).round(4)), file)
