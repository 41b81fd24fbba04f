"""What Dagster loads: the lineage of the exam at NOTESCORE_EXAM, or at ./demo."""

import dagster as dg

from notescore_core.home import Home
from notescore_pipeline.assets import ASSETS
from notescore_pipeline.recipe_files import resolve_recipe
from notescore_pipeline.refresh import failure_alert, housekeeping, refresh, refresh_schedule
from notescore_pipeline.resources import Lineage

lineage = Lineage()
home = Home.find(lineage.exam_folder) if lineage.exam_folder.is_dir() else None

defs = dg.Definitions(
    assets=ASSETS,
    jobs=[refresh],
    schedules=[refresh_schedule(resolve_recipe(home).refresh)],
    sensors=[housekeeping, failure_alert],
    resources={"lineage": lineage},
    executor=dg.in_process_executor,  # a process a step would import torch again each time
)
