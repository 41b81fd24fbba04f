"""What Dagster and MLflow add to a lineage of 5 folds and 11 shards, and how long a run with nothing to do takes."""

import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from benchmarks.command import notescore
from benchmarks.results import Result
from notescore_core.config.recipe import Recipe
from notescore_core.demo.writer import write_demo_exam
from notescore_core.exam.home import Home
from notescore_core.lineage import labelling, models, releasing, tokenizing
from notescore_core.lineage.bookkeeping import settle
from notescore_core.lineage.plan import Plan
from notescore_core.lineage.snapshot import Snapshot
from notescore_core.training.job import Job, Report
from notescore_core.training.loop import train
from notescore_pipeline.recipe_files import resolve_recipe
from tests.encoders import tiny_bert


class BareTools:
    def train(self, job: Job, report: Report) -> None:
        train(job, report)

    def progress(self, description: str, total: float) -> AbstractContextManager[Callable[[float], None]]:
        return nullcontext(lambda amount: None)


def run() -> list[Result]:
    with tempfile.TemporaryDirectory() as scratch:
        exam, encoder = Path(scratch, "exam"), tiny_bert(Path(scratch, "encoder"))
        write_demo_exam(exam, labelled=60, unlabelled=110)
        changes = [f"encoder={encoder}", "folds=5", "pseudo.shard_notes=10", "train.epochs=2"]
        recipe = resolve_recipe(None, "demo", changes)
        _timed(_bare, Home.open(exam, Path(scratch, "warm-up")), recipe)
        bare = _timed(_bare, Home.open(exam, Path(scratch, "bare")), recipe)
        whole = _timed(_orchestrated, Home.open(exam), recipe)
        again = notescore("run", exam).seconds
    work = "The lineage on 5 folds x 11 shards, tiny encoder"
    return [
        Result(work, "the core's stages alone", bare, "s"),
        Result(work, "with Dagster and MLflow", whole, "s", f"{whole - bare:.0f} s added"),
        Result(work, "`notescore run` again, nothing changed", again, "s"),
    ]


def _timed(work: Callable[[Home, Recipe], None], home: Home, recipe: Recipe) -> float:
    started = time.perf_counter()
    work(home, recipe)
    return time.perf_counter() - started


def _bare(home: Home, recipe: Recipe) -> None:
    plan, tools = Plan(Snapshot.take(home, home.read_exam()), recipe), BareTools()
    settle(plan)
    tokenizing.tokenized_notes(plan)
    for shard in plan.shards:
        tokenizing.unlabelled_shard(plan, shard)
    models.mlm_checkpoint(plan, tools)
    for fold in range(recipe.folds):
        models.fold_model(plan, fold, tools)
        labelling.pseudo_labels(plan, fold, list(plan.shards), tools)
        models.refined_model(plan, fold, tools)
    releasing.cv_report(plan)
    releasing.release_model(plan, tools)


def _orchestrated(home: Home, recipe: Recipe) -> None:
    from notescore_pipeline.runner.driver import run_lineage  # importing the two is part of what they add

    run_lineage(home, recipe)
