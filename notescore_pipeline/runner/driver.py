"""Runs the lineage without a daemon. One Dagster job can't mix partition schemes, so this starts run after run."""

from contextlib import nullcontext
from pathlib import Path

import dagster as dg

from notescore_core.config.recipe import Recipe
from notescore_core.exam.home import Home
from notescore_core.lineage import tokenizing
from notescore_core.lineage.estimate import describe_rest
from notescore_core.lineage.plan import Plan
from notescore_core.lineage.snapshot import Snapshot
from notescore_core.lineage.store import digest, lock
from notescore_core.training.failures import explaining_full_disk
from notescore_pipeline.console import console
from notescore_pipeline.defs.liveness import UNFINISHED, close_killed_runs, is_held
from notescore_pipeline.defs.partitions import register_partitions
from notescore_pipeline.defs.resources import Lineage, open_instance, shared_plan
from notescore_pipeline.recipe_files import save_recipe, storing
from notescore_pipeline.registry.promotion import decided
from notescore_pipeline.registry.versions import Registry
from notescore_pipeline.runner.run_requests import RELEASE, Ledger, Request, materialize
from notescore_pipeline.runner.workers import materialize_all


def run_lineage(home: Home, recipe: Recipe, *, release: bool = True, refresh_mlm: bool = False) -> Plan:
    """Makes whatever is missing for the exam as it is now. A release also stores the recipe and runs the gate."""
    if is_held(home, "run"):
        console.print(f"Waiting for another run on {home.root} to end.")
    with explaining_full_disk(home.root), lock(home.root, "run"):
        snapshot = Snapshot.take(home, home.read_exam())
        if refresh_mlm:
            Plan(snapshot, recipe).forget_mlm()
        shared_plan.cache_clear()
        plan = shared_plan(snapshot, recipe)
        for warning in plan.exam.warnings:
            console.print(f"Warning: {warning}")
        plan.require_labels()
        console.print(describe_rest(plan, release))
        tokenizing.tokenizer(plan)
        save_recipe(recipe, _recipe_file(plan))
        plan.remember()
        with storing(recipe, home) if release else nullcontext(), open_instance(home) as instance:
            close_killed_runs(instance, home, driving=True)
            register_partitions(instance, plan)
            _materialize_missing(instance, plan, release)
            if release:
                Registry(home).prune()
            if _quiet(instance):
                plan.prune_superseded()
    return plan


def is_released(plan: Plan) -> bool:
    version = plan.release_model.done and Registry(plan.home).version_of(plan.release_model.key)
    return bool(version and decided(plan.home, version))


def _materialize_missing(instance: dg.DagsterInstance, plan: Plan, release: bool) -> None:
    home, ledger = plan.home, Ledger(plan)
    lineage = Lineage(
        exam=str(home.exam_folder),
        home=str(home.root),
        recipe=str(_recipe_file(plan)),
        snapshot=list(plan.snapshot.keys),
    )
    for requests in ledger.levels():
        materialize_all(instance, lineage, requests, plan.recipe)
        ledger.record(requests)
    if release and (ledger.missing("champion") or not is_released(plan)):
        materialize(instance, lineage, Request(RELEASE))
        ledger.record([Request(RELEASE)])


def _recipe_file(plan: Plan) -> Path:
    """Named by its content, so that a run can be launched again from Dagster's history."""
    return plan.home.root / "state" / "recipes" / f"{digest(plan.recipe.model_dump(mode='json'))}.json"


def _quiet(instance: dg.DagsterInstance) -> bool:
    """Whether no run from the UI may be reading outputs that have just been superseded."""
    unfinished = instance.get_runs(dg.RunsFilter(statuses=[*UNFINISHED, dg.DagsterRunStatus.QUEUED]))
    return all(run.job_name == "refresh" for run in unfinished)
