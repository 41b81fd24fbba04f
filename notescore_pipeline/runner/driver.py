"""Makes what a plan lacks. One Dagster job can't mix partition schemes, so this or the daemon starts run after run."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import dagster as dg

from notescore_core.config.placement import check_hardware
from notescore_core.config.recipe import Recipe
from notescore_core.exam.home import Home
from notescore_core.lineage import tokenizing
from notescore_core.lineage.bookkeeping import forget_withdrawn, prune_superseded, remember
from notescore_core.lineage.estimate import describe_rest, workers_for
from notescore_core.lineage.plan import Plan
from notescore_core.lineage.snapshot import Snapshot
from notescore_core.lineage.store import digest, lock
from notescore_core.training.failures import explaining_full_disk
from notescore_pipeline.console import console, warn
from notescore_pipeline.defs.assets import champion, champion_key
from notescore_pipeline.defs.liveness import UNFINISHED, close_killed_runs, is_driven
from notescore_pipeline.defs.partitions import register_partitions
from notescore_pipeline.defs.resources import Lineage, open_instance, shared_plan
from notescore_pipeline.recipe_files import save_recipe, storing
from notescore_pipeline.registry.promotion import decided
from notescore_pipeline.registry.versions import Registry
from notescore_pipeline.registry.withdrawal import unquote_withdrawn
from notescore_pipeline.runner.backfills import backfills_under_way, outlast_refresh, start_refresh
from notescore_pipeline.runner.run_requests import RELEASE, Backlog, Request, asset_job, materialize, run_config
from notescore_pipeline.runner.workers import materialize_all


def run_lineage(home: Home, recipe: Recipe, *, release: bool = True, refresh_mlm: bool = False) -> Plan:
    """Makes whatever is missing for the exam as it is now. A release stores the recipe and runs the gate."""
    with _planned(home, recipe, release, refresh_mlm) as (instance, plan):
        _check_runnable(plan, release)
        with storing(recipe, home) if release else nullcontext():
            _prepare(instance, plan)
            backlog = _materialize_missing(instance, plan, "cv_report")
            if release and (backlog.missing("release_model") or not is_released(instance, plan)):
                materialize(instance, _lineage(plan), Request(RELEASE))
                backlog.record([Request(RELEASE)])
        tidy(instance, home)
    return plan


def queue_lineage(instance: dg.DagsterInstance, home: Home, recipe: Recipe) -> tuple[Plan, str]:
    """Leaves a release to the instance's daemon, as the backfill whose id it returns. It stores no recipe."""
    with _planned(home, recipe, release=True, refresh_mlm=False) as (_, plan):
        _check_runnable(plan, release=True)
        _prepare(instance, plan)
        Backlog(plan).forget()
        return plan, start_refresh(instance, asset_job().asset_layer.asset_graph, run_config(_lineage(plan)))


def screen(home: Home, recipe: Recipe, last: str = "fold_model", fold: int = 0) -> Plan:
    """A quick trial of a recipe: one fold's stages up to `last`. A later `run_lineage` reuses them all."""
    with _planned(home, recipe, release=False, refresh_mlm=False) as (instance, plan):
        tokenizing.tokenizer(plan)
        _prepare(instance, plan)
        _materialize_missing(instance, plan, last, fold)
        tidy(instance, home)
    return plan


def is_released(instance: dg.DagsterInstance, plan: Plan) -> bool:
    """Whether the gate has seen this very release and these notes: new ones may drift, though they change no model."""
    latest = instance.get_latest_materialization_event(champion.key)
    tags = (latest and latest.asset_materialization and latest.asset_materialization.tags) or {}
    version = plan.release_model.done and Registry(plan.home).version_of(plan.release_model.key)
    return bool(tags.get("dagster/data_version") == champion_key(plan) and version and decided(plan.home, version))


def tidy(instance: dg.DagsterInstance, home: Home) -> None:
    """Clears away what successful runs have superseded, unless a run from the UI may still be reading it."""
    Registry(home).prune()
    unfinished = instance.get_runs(dg.RunsFilter(statuses=[*UNFINISHED, dg.DagsterRunStatus.QUEUED]))
    if all(run.job_name == "refresh" for run in unfinished) and not backfills_under_way(instance):
        prune_superseded(home)


@contextmanager
def _planned(home: Home, recipe: Recipe, release: bool, refresh_mlm: bool) -> Iterator[tuple[dg.DagsterInstance, Plan]]:
    """The plan for the exam as it is now, while no other run or refresh works on the home."""
    if is_driven(home):
        console.print(f"Waiting for another run on {home.root} to end.")
    with explaining_full_disk(home.root), lock(home.root, "run"), open_instance(home) as instance:
        outlast_refresh(instance, home)
        exam = home.read_exam()
        forget_withdrawn(home, exam)
        unquote_withdrawn(home, exam)
        snapshot = Snapshot.take(home, exam)
        if refresh_mlm and release:
            Plan(snapshot, recipe).mlm_pin.unlink(missing_ok=True)
        shared_plan.cache_clear()
        plan = shared_plan(snapshot, recipe, refresh_mlm and not release)
        for warning in exam.warnings:
            warn(warning)
        plan.require_labels()
        yield instance, plan


def _check_runnable(plan: Plan, release: bool) -> None:
    if not (plan.release_model if release else plan.cv_report).done:
        check_hardware(plan.recipe)
    console.print(describe_rest(plan, release))
    tokenizing.tokenizer(plan)


def _prepare(instance: dg.DagsterInstance, plan: Plan) -> None:
    save_recipe(plan.recipe, _recipe_file(plan))
    remember(plan)
    close_killed_runs(instance, plan.home, driving=True)
    register_partitions(instance, plan)


def _materialize_missing(instance: dg.DagsterInstance, plan: Plan, last: str, fold: int | None = None) -> Backlog:
    backlog = Backlog(plan)
    for requests in backlog.levels(last, fold):
        materialize_all(instance, _lineage(plan), requests, workers_for(plan.exam, plan.recipe, requests[0].assets[0]))
        backlog.record(requests)
    return backlog


def _lineage(plan: Plan) -> Lineage:
    return Lineage(
        exam=str(plan.home.exam_folder),
        home=str(plan.home.root),
        recipe=str(_recipe_file(plan)),
        own_mlm=plan.own_mlm,
        snapshot=list(plan.snapshot.keys),
    )


def _recipe_file(plan: Plan) -> Path:
    """Named by its content, so that a run can be launched again from Dagster's history."""
    return plan.home.root / "state" / "recipes" / f"{digest(plan.recipe.model_dump(mode='json'))}.json"
