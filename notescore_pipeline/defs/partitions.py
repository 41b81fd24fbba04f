"""Folds and shards as Dagster partitions."""

import dagster as dg

from notescore_core.lineage.plan import Plan

DIMENSIONS = {name: dg.DynamicPartitionsDefinition(name=name) for name in ("fold", "shard")}


def partitions_by(names: tuple[str, ...]) -> dg.PartitionsDefinition | None:
    if len(names) > 1:
        return dg.MultiPartitionsDefinition({name: DIMENSIONS[name] for name in names})
    return DIMENSIONS[names[0]] if names else None


def register_partitions(instance: dg.DagsterInstance, plan: Plan) -> None:
    """Must come before any backfill, which would otherwise pass over the missing ones without a word."""
    for name in DIMENSIONS:
        wanted = list(map(str, plan.dimensions[name]))
        # A range of partitions follows the order of their registration, so everything after a difference is redone.
        known = list(instance.get_dynamic_partitions(name))
        while known != wanted[: len(known)]:
            instance.delete_dynamic_partition(name, known.pop())
        instance.add_dynamic_partitions(name, wanted[len(known) :])
