"""The asset checks. A blocking one means that the output is wrong; a warning, that it deserves a look."""

from collections.abc import Iterable
from typing import Any

import dagster as dg
import polars as pl

from notescore_core.exam.coverage import MIN_EXAMPLES, example_counts
from notescore_core.lineage.plan import Plan
from notescore_core.lineage.split import TRAINED_ON, leakage
from notescore_core.lineage.store import Output
from notescore_core.model.card import ModelCard
from notescore_core.parquet import read_table

BLOCKING = {"holds_no_labelled_note", "no_leakage", "knows_every_feature"}


def specs(asset: str, *names: str) -> list[dg.AssetCheckSpec]:
    return [dg.AssetCheckSpec(name, asset=asset, blocking=name in BLOCKING) for name in names]


def verdict(name: str, passed: bool, **metadata: Any) -> dg.AssetCheckResult:
    severity = dg.AssetCheckSeverity.ERROR if name in BLOCKING else dg.AssetCheckSeverity.WARN
    return dg.AssetCheckResult(check_name=name, passed=passed, severity=severity, metadata=metadata)


def files_read_cleanly(plan: Plan) -> dg.AssetCheckResult:
    return verdict("files_read_cleanly", not plan.exam.warnings, warnings=list(plan.exam.warnings))


def cases_have_notes(plan: Plan) -> dg.AssetCheckResult:
    unused = sorted(set(plan.exam.rubric["case_num"]) - set(plan.exam.notes["case_num"]))
    return verdict("cases_have_notes", not unused, cases_without_notes=unused)


def features_have_examples(plan: Plan) -> dg.AssetCheckResult:
    counts = example_counts(plan.exam.labels)
    features = plan.exam.rubric.select("feature_key", "feature_num").iter_rows()
    rare = [number for key, number in features if counts.get(key, 0) < MIN_EXAMPLES]
    return verdict("features_have_examples", not rare, rare_features=rare)


def near_copies_share_a_fold(plan: Plan) -> dg.AssetCheckResult:
    """Only a warning: later notes can reveal copies whose folds are fixed, and neither fold trains on the other's."""
    folds = plan.split.folds.filter(pl.col("fold") >= 0)
    pairs = plan.split.copies.join(folds, on="note_key").join(folds, left_on="copy_key", right_on="note_key")
    parted = pairs.filter(pl.col("fold") != pl.col("fold_right")).height
    return verdict("near_copies_share_a_fold", not parted, pairs_in_two_folds=parted)


def notes_have_tokens(plan: Plan) -> dg.AssetCheckResult:
    unread = read_table(plan.tokenized_notes / "tokens.parquet").filter(pl.col("ids").list.len() == 0)
    return verdict("notes_have_tokens", unread.is_empty(), labelled_notes_without_tokens=unread.height)


def holds_no_labelled_note(plan: Plan, shards: Iterable[Output]) -> dg.AssetCheckResult:
    """None that is marked in full, that is."""
    tables = (read_table(shard / "tokens.parquet") for shard in shards)
    labelled = sum(notes.join(plan.unfinished, on="note_key", how="anti").height for notes in tables)
    return verdict("holds_no_labelled_note", not labelled, labelled_notes=labelled)


def read_no_labelled_note(plan: Plan) -> dg.AssetCheckResult:
    labelled = read_table(plan.mlm_checkpoint / TRAINED_ON).join(plan.labelled, on="note_key", how="semi").height
    return verdict("read_no_labelled_note", not labelled, notes_labelled_since=labelled)


def no_leakage(plan: Plan, models: Iterable[tuple[int, Output]]) -> dg.AssetCheckResult:
    return verdict("no_leakage", **leakage(plan.split, list(models)))


def teacher_finds_something(plan: Plan, shards: Iterable[Output]) -> dg.AssetCheckResult:
    found = sum(shard.summary.get("pairs_found", 0) for shard in shards)
    return verdict("teacher_finds_something", found > 0 or not plan.refines, pairs_found=found)


def knows_every_feature(plan: Plan) -> dg.AssetCheckResult:
    missing = set(plan.features) - set(ModelCard.load(plan.release_model / "model").features)
    return verdict("knows_every_feature", not missing, missing_features=len(missing))
