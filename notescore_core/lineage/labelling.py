"""Pseudo labels: what each fold's own teachers say about the unmarked notes."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

import polars as pl

from notescore_core.lineage.packaging import int8_predictor, worth_int8
from notescore_core.lineage.plan import Plan
from notescore_core.lineage.store import Output, Summary
from notescore_core.lineage.tokenizing import labelled_notes, shard_notes
from notescore_core.lineage.tools import Tools
from notescore_core.model.tokens import TokenizedNote
from notescore_core.parquet import read_table
from notescore_core.scoring.predictor import Predictor

SCORES = "scores.parquet"


def pseudo_labels(plan: Plan, fold: int, shards: Sequence[str], tools: Tools) -> None:
    """Loads each of the fold's teachers once, for all the shards."""

    @cache
    def load(teacher: Output, in_int8: bool) -> Predictor:
        if in_int8:  # checked on the teacher's own notes, so that no shard's pseudo labels depend on the others
            return int8_predictor(teacher / "model", labelled_notes(plan, set(plan.training_labels(fold)["note_key"])))
        return Predictor.load(teacher / "model")

    def make(shard: str, out: Path) -> Summary:
        if not plan.refines:
            return {"notes": 0}
        notes = shard_notes(plan, shard, plan.recipe.pseudo.labelled_per_shard)
        taught: dict[Output, list[TokenizedNote]] = {}
        for note in notes:
            teachers = plan.pair_teachers if note.case in plan.drafted_cases else plan.fold_models
            taught.setdefault(teachers[fold], []).append(note)
        with tools.progress(f"labelling {shard}", len(notes)) as advance:
            scores = pl.concat(
                load(teacher, worth_int8(teacher / "model", len(part))).scores(part, progress=advance)
                for teacher, part in taught.items()
            )
        scores.write_parquet(out / SCORES)
        found = scores.filter(pl.col("probability") >= 0.5).n_unique(["note_key", "feature_key"])
        return {"notes": len(notes), "pairs": scores.n_unique(["note_key", "feature_key"]), "pairs_found": found}

    for shard in shards:
        plan.pseudo_labels(fold, shard).build(partial(make, shard))


def fold_pseudo_labels(plan: Plan, fold: int) -> pl.DataFrame:
    """Fails if a shard is missing."""
    return pl.concat(read_table(plan.pseudo_labels(fold, shard) / SCORES) for shard in plan.shards)


def average(teachers: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """For the release alone: in a fold's model, another fold's opinion would be a leak."""
    tokens = pl.concat(teachers).group_by("note_key", "feature_key", "token", "start", "end", maintain_order=True)
    return tokens.agg(pl.col("probability").sum() / len(teachers))
