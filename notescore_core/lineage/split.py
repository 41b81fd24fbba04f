"""Which notes each fold holds out, and what its models must therefore never learn from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import polars as pl

from notescore_core.lineage.store import Output, Summary
from notescore_core.parquet import read_table

TRAINED_ON = "trained_on.parquet"  # beside every model: note_key, and kind (label, pseudo or mlm)


@dataclass(frozen=True)
class Split:
    folds: pl.DataFrame  # note_key, fold; -1 for a note that stays out of cross-validation
    copies: pl.DataFrame  # note_key of a marked note, copy_key of any note that is nearly the same

    @classmethod
    def load(cls, output: Output) -> Self:
        return cls(read_table(output / "folds.parquet"), read_table(output / "copies.parquet"))

    def save(self, folder: Path) -> None:
        self.folds.write_parquet(folder / "folds.parquet")
        self.copies.write_parquet(folder / "copies.parquet")

    def held_out(self, fold: int) -> set[str]:
        return set(self.folds.filter(fold=fold)["note_key"])

    def forbidden(self, fold: int) -> set[str]:
        held_out = self.held_out(fold)
        return held_out | set(self.copies.filter(pl.col("note_key").is_in(held_out))["copy_key"])


def leakage(split: Split, models: list[tuple[int, Output]]) -> Summary:
    """Checks each (fold, model) against the model's own record of what it and its teachers trained on."""
    problems, read_by_mlm = [], set()
    for fold, model in models:
        record = read_table(model / TRAINED_ON)
        if leaked := split.forbidden(fold).intersection(record.filter(pl.col("kind") != "mlm")["note_key"]):
            problems.append(f"{model.stage} {fold} trained on {len(leaked)} of its held-out notes or their near copies")
        read_by_mlm |= split.held_out(fold).intersection(record.filter(kind="mlm")["note_key"])
    return {"passed": not problems, "problems": problems, "read_by_mlm": len(read_by_mlm)}
