"""Pseudo labels: what each fold's own teachers say about the unmarked notes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import polars as pl

from notescore_core.exam.exam import PAIR
from notescore_core.lineage.packaging import int8_predictor, worth_int8
from notescore_core.lineage.plan import Plan
from notescore_core.lineage.store import Output, Summary, lock
from notescore_core.lineage.tokenizing import labelled_notes, shard_notes
from notescore_core.lineage.tools import Tools
from notescore_core.model.tokens import TokenizedNote
from notescore_core.parquet import read_table
from notescore_core.scoring import decoding
from notescore_core.scoring.live.grader import LiveGrader
from notescore_core.scoring.predictor import Predictor
from notescore_core.scoring.second_opinion import FAINTEST, Habits, with_second_opinion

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
        notes = allowed(plan, fold, shard_notes(plan, shard, plan.recipe.pseudo.labelled_per_shard))
        taught: dict[Output, list[TokenizedNote]] = {}
        for note in notes:
            teachers = plan.pair_teachers if note.case in plan.drafted_cases else plan.fold_models
            taught.setdefault(teachers[fold], []).append(note)
        with tools.progress(f"labelling {shard}", len(notes)) as advance:
            parts = [
                load(teacher, worth_int8(teacher / "model", len(part))).scores(part, None, floor(plan), advance)
                for teacher, part in taught.items()
            ]
        scores = corrected(plan, fold, notes, pl.concat([decoding.SCORES.to_frame(), *parts]))
        scores.write_parquet(out / SCORES)
        found = scores.filter(pl.col("probability") >= 0.5).n_unique(["note_key", "feature_key"])
        return {"notes": len(notes), "pairs": scores.n_unique(["note_key", "feature_key"]), "pairs_found": found}

    for shard in shards:
        plan.pseudo_labels(fold, shard).build(partial(make, shard))


def allowed(plan: Plan, fold: int, notes: Sequence[TokenizedNote]) -> list[TokenizedNote]:
    """A partly marked note is in a shard and may be held out, and so may an unmarked note's near copy."""
    forbidden = plan.split.forbidden(fold)
    return [note for note in notes if note.key not in forbidden]


def floor(plan: Plan) -> float:
    """For the scores that `corrected` is given."""
    return FAINTEST if plan.pseudo.second_opinion else decoding.FLOOR


def corrected(plan: Plan, fold: int, notes: Sequence[TokenizedNote], scores: pl.DataFrame) -> pl.DataFrame:
    """A teacher's scores, with the second opinion of a live grader that knows only the fold's own marks."""
    if not plan.pseudo.second_opinion or scores.is_empty():
        return scores
    marks = plan.training_labels(fold)
    marked = labelled_notes(plan, set(marks["note_key"]))
    known = plan.exam.notes.filter(pl.col("note_key").is_in([note.key for note in (*marked, *notes)]))
    with lock(plan.home.root, "embeddings"):  # the first fold makes them, and the home keeps them for the others
        grader = LiveGrader(replace(plan.exam, notes=known.sort("note_key"), labels=marks), plan.home, whole=False)
    return with_second_opinion(scores, notes, grader, Habits.of(marked, marks))


def fold_pseudo_labels(plan: Plan, fold: int) -> pl.DataFrame:
    """Fails if a shard is missing."""
    return pl.concat(read_table(plan.pseudo_labels(fold, shard) / SCORES) for shard in plan.shards)


def majority(teachers: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """For the release alone: in a fold's model, another fold's opinion would be a leak.

    A mean would be softer than any fold's labels, and the folds' thresholds would then not suit the release.
    """
    votes = pl.concat(scores.with_columns(teacher=number) for number, scores in enumerate(teachers))
    votes = votes.with_columns(voters=pl.col("teacher").n_unique().over("note_key"))
    tokens = votes.group_by(*PAIR, "token", "start", "end", "voters", maintain_order=True).agg("probability")
    silent = pl.lit(0, pl.Float32).repeat_by(pl.col("voters") - pl.col("probability").list.len())
    return tokens.with_columns(pl.col("probability").list.concat(silent).list.median()).drop("voters")
