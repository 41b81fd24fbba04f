"""How a Dagster run finds its exam and recipe."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Self

import dagster as dg
import yaml
from pydantic import Field

from notescore_core.config.recipe import Recipe
from notescore_core.exam.home import Home
from notescore_core.lineage.bookkeeping import settle
from notescore_core.lineage.plan import Plan
from notescore_core.lineage.snapshot import Snapshot
from notescore_core.lineage.store import lock
from notescore_pipeline.defs.liveness import sign_of_life
from notescore_pipeline.launch.signs_of_life import alive
from notescore_pipeline.recipe_files import resolve_recipe


class Lineage(dg.ConfigurableResource):
    """The exam and the recipe. In the launchpad, `recipe` and `set` override the stored recipe for one run."""

    exam: str = Field(default="", description="The exam's folder. Default: NOTESCORE_EXAM, else ./demo.")
    home: str = Field(default="", description="Default: NOTESCORE_HOME, else EXAM/notescore.")
    recipe: str = Field(default="", description="A shipped recipe's name or a file. Default: the home's stored recipe.")
    set: list[str] = Field(default=[], description="Changes to the recipe, such as train.epochs=10.")
    own_mlm: bool = Field(default=False, description="MLM on today's notes, for this experiment only.")
    snapshot: list[str] = Field(
        default=[], description="Keys of the three source assets. Default: those last materialized."
    )

    @property
    def exam_folder(self) -> Path:
        return Path(self.exam or os.environ.get("NOTESCORE_EXAM", "demo"))

    def open_home(self) -> Home:
        return Home.open(self.exam_folder, Path(self.home) if self.home else None)

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        with alive(sign_of_life(self.open_home(), context.run.run_id)) if context.run else nullcontext():
            yield self

    def plan(self, reread: bool = False) -> Plan:
        """For the exam as the source assets last saw it or, with `reread`, as its files are now."""
        home = self.open_home()
        if self.snapshot:
            snapshot = Snapshot(home, tuple(self.snapshot))
        else:
            snapshot = Snapshot.take(home, home.read_exam()) if reread else Snapshot.current(home)
        return shared_plan(snapshot, resolve_recipe(home, self.recipe, self.set), self.own_mlm)


def fresh_plan(home: Home) -> Plan:
    """For the exam's files and the stored recipe as they are now."""
    return Plan(Snapshot.take(home, home.read_exam()), resolve_recipe(home))


@lru_cache(maxsize=1)
def shared_plan(snapshot: Snapshot, recipe: Recipe, own_mlm: bool) -> Plan:
    """Runs in one process share a plan, so that the exam is read and its keys are worked out once."""
    plan = Plan(snapshot, recipe, own_mlm)
    settle(plan)
    return plan


def open_instance(home: Home) -> dg.DagsterInstance:
    folder = dagster_home(home)
    with lock(home.root, "dagster"):  # two processes must not create the databases at once
        if not (folder / "dagster.yaml").exists():
            folder.mkdir(exist_ok=True)
            shutil.copyfile(Path(__file__).parents[1] / "dagster.yaml", folder / "dagster.yaml")
        # Dagster takes the file's path for a glob, and would find no settings in a home called "Exam [2027]".
        settings = yaml.safe_load((folder / "dagster.yaml").read_bytes())
        return dg.DagsterInstance.local_temp(str(folder), overrides=settings)


def dagster_home(home: Home) -> Path:
    return home.root / "dagster"
