"""Works out which Dagster runs a plan still needs, and starts one."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import Any

import dagster as dg

from notescore_core.errors import NotescoreError
from notescore_core.files import read_json, write_json
from notescore_core.lineage.estimate import duration
from notescore_core.lineage.plan import Plan
from notescore_core.lineage.snapshot import SOURCES
from notescore_core.lineage.stages import STAGES, WHOLE
from notescore_core.lineage.store import digest
from notescore_pipeline.console import console
from notescore_pipeline.defs.assets import ASSETS
from notescore_pipeline.defs.liveness import DRIVEN
from notescore_pipeline.defs.resources import Lineage, dagster_home

RELEASE = ("release_model", "champion")


@dataclass(frozen=True)
class Request:
    """One Dagster run: some assets, over a range of partitions."""

    assets: tuple[str, ...]
    partitions: tuple[str, ...] = (WHOLE,)

    def __str__(self) -> str:
        ends = dict.fromkeys((self.partitions[0], self.partitions[-1]))
        return f"{', '.join(self.assets)} {' to '.join(ends)}".strip()


class Backlog:
    """An output needs a run if the store lacks it, or if Dagster last heard of another output or of other inputs.

    Such a run may have nothing to make, but without it Dagster would show the asset as unsynced.
    """

    def __init__(self, plan: Plan) -> None:
        self._file = dagster_home(plan.home) / "reported.json"
        self._reported = read_json(self._file) if self._file.exists() else {}
        self._work = {name: plan.work_of(name) for name, stage in STAGES.items() if stage.asset}
        self._inputs = {name: digest([self._work[each] for each in STAGES[name].after]) for name in self._work}

    def missing(self, asset: str, partition: str = WHOLE) -> bool:
        done = all(output.done for output in self._work[asset][partition])
        return not done or self._reported.get(f"{asset}/{partition}") != self._entry(asset, partition)

    def levels(self, last: str, fold: int | None = None) -> Iterator[list[Request]]:
        """The runs up to the asset `last`, for one fold or all. Those of one level don't depend on each other."""
        if any(map(self.missing, SOURCES)):
            yield [Request(SOURCES)]
        assets = list(self._work)
        for asset in assets[len(SOURCES) : assets.index(last) + 1]:
            if requests := self._requests(asset, fold):
                yield requests

    def record(self, requests: list[Request]) -> None:
        for request in requests:
            for asset in self._work.keys() & request.assets:
                self._reported |= {f"{asset}/{key}": self._entry(asset, key) for key in request.partitions}
        write_json(self._file, self._reported)

    def forget(self) -> None:
        """Before runs that keep no record here."""
        self._file.unlink(missing_ok=True)

    def _entry(self, asset: str, partition: str) -> str:
        return digest(self._work[asset][partition], self._inputs[asset])

    def _requests(self, asset: str, only_fold: int | None) -> list[Request]:
        """A run for each fold, which takes all the missing shards that follow each other."""

        def group(partition: str) -> tuple[bool, int | None]:
            fold = int(partition.split("|")[0]) if "fold" in STAGES[asset].by else only_fold
            return only_fold in (None, fold) and self.missing(asset, partition), fold

        return [Request((asset,), tuple(keys)) for (needed, _), keys in groupby(self._work[asset], group) if needed]


def materialize(instance: dg.DagsterInstance, lineage: Lineage, request: Request) -> None:
    started, first, last = time.monotonic(), request.partitions[0], request.partitions[-1]
    span = {"dagster/asset_partition_range_start": first, "dagster/asset_partition_range_end": last}
    try:
        asset_job().execute_in_process(
            instance=instance,
            asset_selection=[dg.AssetKey(asset) for asset in request.assets],
            partition_key=first if first == last != WHOLE else None,
            tags=DRIVEN | (span if first != last else {}),
            run_config=run_config(lineage) | {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
        )
    except dg.DagsterError as error:
        raise NotescoreError(f"{request} failed: {error}") from error
    console.print(f"  {request}: {duration(time.monotonic() - started)}")


def run_config(lineage: Lineage) -> dict[str, Any]:
    return {"resources": {"lineage": {"config": lineage.model_dump()}}}


@cache
def asset_job() -> dg.JobDefinition:
    definitions = dg.Definitions(ASSETS, resources={"lineage": Lineage.configure_at_launch()})
    return definitions.resolve_implicit_global_asset_job_def()
