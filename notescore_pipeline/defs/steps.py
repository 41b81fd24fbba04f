"""What every asset does around its core function: claim a GPU, track in MLflow, show progress, report to Dagster."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import dagster as dg

from notescore_core.config.placement import claim_for
from notescore_core.lineage.estimate import duration
from notescore_core.lineage.plan import Plan
from notescore_core.lineage.stages import WHOLE
from notescore_core.lineage.store import Output, digest
from notescore_core.training.job import Job, Report, Step
from notescore_pipeline.console import console, progress_bar
from notescore_pipeline.launch.jobs import launch
from notescore_pipeline.recipe_files import flatten
from notescore_pipeline.registry.cross_links import dagster_run_link

if TYPE_CHECKING:
    from notescore_pipeline.registry.tracking import Run

LOG_SECONDS = 60


@dataclass
class StepTools:
    """The core's `Tools`, for one Dagster step."""

    context: dg.AssetExecutionContext
    name: str
    run: "Run | None" = None
    steps: int = 0  # over all the step's jobs, which share one curve in MLflow

    def train(self, job: Job, report: Report) -> None:
        first, done = self.steps, 0.0

        def on_step(step: Step) -> None:
            nonlocal done
            report(step)
            advance(step.done - done)
            self.steps, done = first + step.step, step.done
            if self.run:
                self.run.log({"loss": step.loss, "learning_rate": step.learning_rate}, self.steps)

        with self.progress(f"training on {job.phase.name}", 1) as advance:
            launch(job, on_step, self.context)

    @contextmanager
    def progress(self, description: str, total: float) -> Iterator[Callable[[float], None]]:
        """A bar on a terminal, and a line a minute for logs."""
        label, done = f"{self.name}: {description}", 0.0
        started = logged = time.monotonic()

        def advance(amount: float) -> None:
            nonlocal done, logged
            advance_bar(amount)
            done, now = done + amount, time.monotonic()
            if done and now - logged > LOG_SECONDS:
                logged = now
                line = f"{label}, {done / total:.0%}, {duration((now - started) * (total - done) / done)} left"
                self.context.log.info(line)
                if not console.is_terminal:
                    console.print(line)

        with progress_bar(label, total) as advance_bar:
            yield advance


@dataclass
class AssetStep:
    """One asset, for the partitions that this run has."""

    context: dg.AssetExecutionContext
    plan: Plan
    asset: str
    mlflow_urls: dict[str, str] = field(default_factory=dict)  # by partition, of the run that made it

    @cached_property
    def outputs(self) -> dict[str, Output]:
        context, outputs = self.context, self.plan.outputs_of(self.asset)
        partitioned = context.assets_def.partitions_def is not None
        partitions = [str(key) for key in context.partition_keys] if partitioned else [WHOLE]
        if unknown := [partition for partition in partitions if partition not in outputs]:
            raise dg.Failure(f"This exam and recipe have no partition {unknown[0]} of {self.asset}. Reload the page.")
        return {partition: outputs[partition] for partition in partitions}

    @property
    def output(self) -> Output:
        (output,) = self.outputs.values()
        return output

    @contextmanager
    def tracked(self, *, gpus: bool = True, always: bool = False) -> Iterator[StepTools]:
        """The step's work. If its outputs are done there is none, and it needs neither a GPU nor a new MLflow run."""
        folds = sorted({partition.split("|")[0] for partition in self.outputs})
        tools = StepTools(self.context, " ".join([self.asset, *folds]).strip())
        from notescore_pipeline.registry.tracking import Tracker

        plan, run_id, work = self.plan, self.context.run.run_id, self.plan.work_of(self.asset)
        tracker = Tracker(plan.home)
        # Output by output, since `run` and a backfill group the shards into runs differently.
        names = {partition: digest(output) for partition, output in self.outputs.items()}
        missing = [partition for partition in names if always or not all(each.done for each in work[partition])]
        for partition in names.keys() - missing:
            if url := tracker.link_to_latest("outputs", names[partition]):
                self.mlflow_urls[partition] = url
        if not missing:
            yield tools
            return
        tags = {
            "asset": self.asset,
            "outputs": " ".join(names[partition] for partition in missing),
            "data_fingerprint": plan.snapshot.fingerprint,
            "dagster.run_id": run_id,
            "mlflow.note.content": f"[The Dagster run]({dagster_run_link(run_id)})",
        }
        with (
            claim_for(plan.recipe) if gpus else nullcontext(),
            tracker.run(tools.name, params=flatten(plan.recipe), tags=tags) as tools.run,
        ):
            self.mlflow_urls |= dict.fromkeys(missing, tools.run.url)
            self.context.instance.add_run_tags(run_id, {f"mlflow/{self.asset}": tools.run.id})
            self.context.log.info(f"Tracked in MLflow as run {tools.run.id}.")
            yield tools
            for index, output in enumerate(self.outputs.values()):
                if output.done:
                    tools.run.log(output.summary, index)

    def result(self, *checks: dg.AssetCheckResult, **metadata: Any) -> dg.MaterializeResult:
        """Dagster gives a range of partitions one data version, so each one's own key is in its metadata too."""
        described = {
            partition: {"key": output.key, "path": dg.MetadataValue.path(output.folder), **output.summary}
            for partition, output in self.outputs.items()
        }
        for partition, url in self.mlflow_urls.items():
            described[partition]["mlflow"] = dg.MetadataValue.url(url)
        if len(described) == 1:
            key, metadata = self.output.key, {**described.popitem()[1], **metadata}
        else:
            key = digest(*self.outputs.values())
            for partition, facts in described.items():
                self.context.add_asset_metadata(facts, partition_key=partition)
        checks = tuple(check._replace(asset_key=dg.AssetKey(self.asset)) for check in checks)
        return dg.MaterializeResult(
            asset_key=self.asset, data_version=dg.DataVersion(key), metadata=metadata, check_results=checks
        )
