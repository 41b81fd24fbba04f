"""Runs the lineage without a daemon. One Dagster job can't mix partition schemes, so this starts run after run."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import dagster as dg

from notescore_core.config.placement import check_hardware
from notescore_core.config.recipe import Recipe
from notescore_core.exam.home import Home
from notescore_core.lineage import tokenizing
from notescore_core.lineage.bookkeeping import forget_withdrawn, prune_superseded, remember
from notescore_core.lineage.estimate import describe_rest
from notescore_core.lineage.plan import Plan
from notescore_core.lineage.snapshot import Snapshot
from notescore_core.lineage.store import digest, lock
from notescore_core.training.failures import explaining_full_disk
from notescore_pipeline.console import console
from notescore_pipeline.defs.liveness import UNFINISHED, close_killed_runs, is_driven
from notescore_pipeline.defs.partitions import register_partitions
from notescore_pipeline.defs.resources import Lineage, open_instance, shared_plan
from notescore_pipeline.recipe_files import save_recipe, storing
from notescore_pipeline.registry.promotion import decided
from notescore_pipeline.registry.versions import Registry
from notescore_pipeline.registry.withdrawal import unquote_withdrawn
from notescore_pipeline.runner.run_requests import RELEASE, Backlog, Request, materialize
from notescore_pipeline.runner.workers import materialize_all


def run_lineage(
    home: Home, recipe: Recipe, *, release: bool = True, refresh_mlm: bool = False, store: bool = True
) -> Plan:
    """Makes whatever is missing for the exam as it is now. A release runs the gate, and may `store` the recipe."""
    with _planned(home, recipe, release, refresh_mlm) as plan:
        if not (plan.release_model if release else plan.cv_report).done:
            check_hardware(recipe)
        console.print(describe_rest(plan, release))
        tokenizing.tokenizer(plan)
        with storing(recipe, home) if release and store else nullcontext(), _driving(plan) as instance:
            backlog = _materialize_missing(instance, plan, "cv_report")
            if release:
                if backlog.missing("release_model") or not is_released(plan):
                    materialize(instance, _lineage(plan), Request(RELEASE))
                    backlog.record([Request(RELEASE)])
                Registry(home).prune()
    return plan


def screen(home: Home, recipe: Recipe, last: str = "fold_model", fold: int = 0) -> Plan:
    """A quick trial of a recipe: one fold's stages up to `last`. A later `run_lineage` reuses them all."""
    with _planned(home, recipe, release=False, refresh_mlm=False) as plan, _driving(plan) as instance:
        tokenizing.tokenizer(plan)
        _materialize_missing(instance, plan, last, fold)
    return plan


def is_released(plan: Plan) -> bool:
    version = plan.release_model.done and Registry(plan.home).version_of(plan.release_model.key)
    return bool(version and decided(plan.home, version))


@contextmanager
def _planned(home: Home, recipe: Recipe, release: bool, refresh_mlm: bool) -> Iterator[Plan]:
    """The plan for the exam as it is now, while no other run works on the home."""
    if is_driven(home):
        console.print(f"Waiting for another run on {home.root} to end.")
    with explaining_full_disk(home.root), lock(home.root, "run"):
        exam = home.read_exam()
        forget_withdrawn(home, exam)
        unquote_withdrawn(home, exam)
        snapshot = Snapshot.take(home, exam)
        if refresh_mlm and release:
            Plan(snapshot, recipe).mlm_pin.unlink(missing_ok=True)
        shared_plan.cache_clear()
        plan = shared_plan(snapshot, recipe, refresh_mlm and not release)
        for warning in exam.warnings:
            console.print(f"Warning: {warning}")
        plan.require_labels()
        yield plan


@contextmanager
def _driving(plan: Plan) -> Iterator[dg.DagsterInstance]:
    """Dagster, ready for the plan's runs. What they supersede is cleared away once they have succeeded."""
    save_recipe(plan.recipe, _recipe_file(plan))
    remember(plan)
    with open_instance(plan.home) as instance:
        close_killed_runs(instance, plan.home, driving=True)
        register_partitions(instance, plan)
        yield instance
        if _quiet(instance):
            prune_superseded(plan.home)


def _materialize_missing(instance: dg.DagsterInstance, plan: Plan, last: str, fold: int | None = None) -> Backlog:
    backlog = Backlog(plan)
    for requests in backlog.levels(last, fold):
        materialize_all(instance, _lineage(plan), requests, plan.recipe)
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


def _quiet(instance: dg.DagsterInstance) -> bool:
    """Whether no run from the UI may be reading outputs that have just been superseded."""
    unfinished = instance.get_runs(dg.RunsFilter(statuses=[*UNFINISHED, dg.DagsterRunStatus.QUEUED]))
    return all(run.job_name == "refresh" for run in unfinished)
