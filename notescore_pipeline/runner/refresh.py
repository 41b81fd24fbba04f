"""What the daemon does by itself: the scheduled refresh, housekeeping, and an alert when a run fails."""

import os
import subprocess
from contextlib import suppress

import dagster as dg
from filelock import Timeout

from notescore_core.config.recipe import Refresh
from notescore_core.errors import InputError
from notescore_core.exam.home import Home
from notescore_core.lineage.store import digest, lock
from notescore_pipeline.defs.liveness import UNFINISHED, close_killed_runs, is_driven
from notescore_pipeline.defs.partitions import register_partitions
from notescore_pipeline.defs.resources import Lineage, fresh_plan
from notescore_pipeline.recipe_files import resolve_recipe
from notescore_pipeline.runner.backfills import latest_refresh, unfinished_refresh

NO_EXAM = dg.SkipReason("There is no exam folder. Set NOTESCORE_EXAM, or run `notescore demo`.")


@dg.op(description="Reads the exam, and starts a backfill of every asset for these notes and this recipe.")
def queue_the_assets(context: dg.OpExecutionContext, lineage: Lineage) -> None:
    from notescore_pipeline.runner.driver import queue_lineage

    if lineage.own_mlm or lineage.snapshot:
        raise dg.Failure("A refresh releases the exam as it is now, so it takes no `own_mlm` or `snapshot`.")
    if backfill := unfinished_refresh(context.instance):  # waiting here would take its runs' place in the queue
        raise dg.Failure(f"A refresh is under way, as backfill {backfill.backfill_id}. Let it end, or cancel it.")
    home = lineage.open_home()
    plan, backfill_id = queue_lineage(context.instance, home, resolve_recipe(home, lineage.recipe, lineage.set))
    for warning in plan.exam.warnings:
        context.log.warning(warning)
    context.add_output_metadata({"backfill": dg.MetadataValue.url(f"/runs/b/{backfill_id}")})


@dg.job(description="Starts the backfill that takes in new notes and marks, registers a challenger and runs the gate.")
def refresh() -> None:
    queue_the_assets()


def refresh_schedule(settings: Refresh) -> dg.ScheduleDefinition:
    @dg.schedule(
        job=refresh,
        cron_schedule=settings.cron,
        execution_timezone=settings.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def scheduled_refresh(context: dg.ScheduleEvaluationContext, lineage: Lineage) -> dg.RunRequest | dg.SkipReason:
        """Starts a refresh if notes, marks or the stored recipe have changed since the last release."""
        from notescore_pipeline.runner.driver import is_released

        if not lineage.exam_folder.is_dir():
            return NO_EXAM
        home = lineage.open_home()
        under_way = dg.RunsFilter(job_name="refresh", statuses=[dg.DagsterRunStatus.QUEUED, *UNFINISHED])
        if context.instance.get_runs(under_way) or _is_busy(context.instance, home):
            return dg.SkipReason("A run is already under way.")
        try:
            plan = fresh_plan(home)
        except InputError:
            return dg.RunRequest()  # it fails with this cause, and a failed run is what alerts watch for
        if not is_released(context.instance, plan):
            return dg.RunRequest()
        return dg.SkipReason(" ".join(["No new notes or marks since the last release.", *plan.exam.warnings]))

    return scheduled_refresh


@dg.sensor(minimum_interval_seconds=30, default_status=dg.DefaultSensorStatus.RUNNING)
def housekeeping(context: dg.SensorEvaluationContext, lineage: Lineage) -> dg.SkipReason:
    """Closes killed runs, and registers the fold and shard partitions when the exam's files or recipe change."""
    if not lineage.exam_folder.is_dir():
        return NO_EXAM
    home = lineage.open_home()
    close_killed_runs(context.instance, home)
    files = [*home.exam_folder.glob("*.*"), *home.exam_folder.glob("incoming/*"), *home.root.glob("recipe.json")]
    files += home.root.glob("state/recipes")  # touched by every `run`; an experiment leaves its own partitions behind
    state = digest(sorted((str(file), file.stat().st_mtime_ns) for file in files))
    if state == context.cursor or _is_busy(context.instance, home):
        return dg.SkipReason("The partitions are up to date.")
    register_partitions(context.instance, fresh_plan(home))
    context.update_cursor(state)
    return dg.SkipReason("Registered the folds and shards.")


@dg.sensor(minimum_interval_seconds=30, default_status=dg.DefaultSensorStatus.RUNNING)
def tidy_after_refresh(context: dg.SensorEvaluationContext, lineage: Lineage) -> dg.SkipReason:
    """Deletes the outputs and weights that a successful refresh has superseded, as the end of a `run` does."""
    backfill = latest_refresh(context.instance)
    if not backfill or backfill.status.name != "COMPLETED_SUCCESS" or backfill.backfill_id == context.cursor:
        return dg.SkipReason("No refresh has just succeeded.")
    from notescore_pipeline.runner.driver import tidy

    home = lineage.open_home()
    with suppress(Timeout), lock(home.root, "run").acquire(blocking=False):
        tidy(context.instance, home)
        context.update_cursor(backfill.backfill_id)
        return dg.SkipReason("Cleared away what the refresh superseded.")
    return dg.SkipReason("A run is under way.")


@dg.run_failure_sensor(default_status=dg.DefaultSensorStatus.RUNNING)
def failure_alert(context: dg.RunFailureSensorContext) -> None:
    """Gives a failed run's id and error to the command in NOTESCORE_ON_FAILURE, on its standard input."""
    if command := os.environ.get("NOTESCORE_ON_FAILURE"):
        errors = [event.step_failure_data.error for event in context.get_step_failure_events()]
        causes = [(error.cause or error).message for error in errors if error] or [context.failure_event.message or ""]
        text = "\n".join([f"notescore run {context.dagster_run.run_id} failed.", *causes])
        subprocess.run(command, shell=True, input=text.encode(), check=True, timeout=50)


def _is_busy(instance: dg.DagsterInstance, home: Home) -> bool:
    return is_driven(home) or bool(unfinished_refresh(instance))
