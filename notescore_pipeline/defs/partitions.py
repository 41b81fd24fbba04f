"""Folds and shards as Dagster partitions, and the store's output behind each asset and partition."""

import dagster as dg

from notescore_core.lineage.plan import Plan
from notescore_core.lineage.snapshot import SOURCES
from notescore_core.lineage.store import Output

FOLDS = dg.DynamicPartitionsDefinition(name="fold")
SHARDS = dg.DynamicPartitionsDefinition(name="shard")
FOLDS_AND_SHARDS = dg.MultiPartitionsDefinition({"fold": FOLDS, "shard": SHARDS})
WHOLE = ""  # stands for the partition of an asset that has none


def outputs_by_asset(plan: Plan) -> dict[str, dict[str, Output]]:
    """In an order in which they can be made."""
    folds = range(plan.recipe.folds)
    return {
        **{source: {WHOLE: output} for source, output in zip(SOURCES, plan.snapshot.outputs, strict=True)},
        "folds": {WHOLE: plan.folds},
        "tokenized_notes": {WHOLE: plan.tokenized_notes},
        "unlabelled_shards": plan.unlabelled_shards,
        "mlm_checkpoint": {WHOLE: plan.mlm_checkpoint},
        "fold_model": {str(fold): plan.fold_models[fold] for fold in folds},
        "pseudo_labels": {
            f"{fold}|{shard}": plan.pseudo_labels(fold, shard) for fold in folds for shard in plan.shards
        },
        "refined_model": {str(fold): plan.refined_models[fold] for fold in folds},
        "cv_report": {WHOLE: plan.cv_report},
        "release_model": {WHOLE: plan.release_model},
    }


def register_partitions(instance: dg.DagsterInstance, plan: Plan) -> None:
    """Must come before any backfill, which would otherwise pass over the missing ones without a word."""
    for name, wanted in {"fold": [str(fold) for fold in range(plan.recipe.folds)], "shard": list(plan.shards)}.items():
        # A range of partitions follows the order of their registration, so everything after a difference is redone.
        known = list(instance.get_dynamic_partitions(name))
        while known != wanted[: len(known)]:
            instance.delete_dynamic_partition(name, known.pop())
        instance.add_dynamic_partitions(name, wanted[len(known) :])
