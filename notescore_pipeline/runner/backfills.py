"""A refresh as Dagster holds it: a backfill of every asset, whose runs the daemon takes through its queue."""

import time
from collections.abc import Sequence
from typing import Any

import dagster as dg
from dagster._core.definitions.assets.graph.asset_graph_subset import AssetGraphSubset
from dagster._core.definitions.assets.graph.base_asset_graph import BaseAssetGraph
from dagster._core.definitions.partitions.context import partition_loading_context
from dagster._core.execution.backfill import BulkActionsFilter, BulkActionStatus, PartitionBackfill
from dagster._core.utils import make_new_backfill_id

from notescore_core.exam.home import Home
from notescore_core.lineage.store import lock
from notescore_pipeline.console import console
from notescore_pipeline.launch.signs_of_life import is_held

REFRESH = {"notescore/refresh": "true"}  # on the backfill, and so on its runs
UNDER_WAY = [BulkActionStatus.REQUESTED, BulkActionStatus.CANCELING, BulkActionStatus.FAILING]
POLL_SECONDS = 2
RECENT = 10  # backfills


def start_refresh(instance: dg.DagsterInstance, graph: BaseAssetGraph, run_config: dict[str, Any]) -> str:
    """As the daemon does for a sensor. A schedule can't ask for one, and no job can mix partition schemes."""
    with partition_loading_context(dynamic_partitions_store=instance):
        backfill = PartitionBackfill.from_asset_graph_subset(
            backfill_id=make_new_backfill_id(),
            backfill_timestamp=time.time(),
            tags=REFRESH,
            dynamic_partitions_store=instance,
            asset_graph_subset=AssetGraphSubset.all(graph),
            title="Refresh",
            description=None,
            run_config=run_config,
        )
    instance.add_backfill(backfill)
    return backfill.backfill_id


def backfills_under_way(instance: dg.DagsterInstance) -> Sequence[PartitionBackfill]:
    return instance.get_backfills(BulkActionsFilter(statuses=UNDER_WAY))


def unfinished_refresh(instance: dg.DagsterInstance) -> PartitionBackfill | None:
    return _first_refresh(backfills_under_way(instance))


def latest_refresh(instance: dg.DagsterInstance) -> PartitionBackfill | None:
    return _first_refresh(instance.get_backfills(limit=RECENT))


def outlast_refresh(instance: dg.DagsterInstance, home: Home) -> None:
    """Waits for one under way. One whose `ui` has stopped is cancelled, or the next would release its older notes."""
    if unfinished_refresh(instance) and is_held(lock(home.root, "ui")):
        console.print(f"Waiting for the refresh of {home.root} to end.")
    while (backfill := unfinished_refresh(instance)) and is_held(lock(home.root, "ui")):
        time.sleep(POLL_SECONDS)
    if backfill:
        for run in instance.get_runs(dg.RunsFilter(tags=REFRESH, statuses=[dg.DagsterRunStatus.QUEUED])):
            instance.report_run_canceled(run, "`notescore run` took the place of this refresh.")
        instance.update_backfill(backfill.with_status(BulkActionStatus.CANCELED).with_end_timestamp(time.time()))


def _first_refresh(backfills: Sequence[PartitionBackfill]) -> PartitionBackfill | None:
    """Dagster's own filter by tags prints a warning from SQLAlchemy."""
    return next((backfill for backfill in backfills if REFRESH.items() <= backfill.tags.items()), None)
