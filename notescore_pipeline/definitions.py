"""What Dagster loads: the lineage of the exam at NOTESCORE_EXAM, or at ./demo."""

import dagster as dg

from notescore_core.exam.home import Home
from notescore_pipeline.defs.assets import ASSETS
from notescore_pipeline.defs.resources import Lineage
from notescore_pipeline.launch.start_up import collect_less
from notescore_pipeline.recipe_files import resolve_recipe
from notescore_pipeline.runner.refresh import failure_alert, housekeeping, refresh, refresh_schedule, tidy_after_refresh

collect_less()  # each run from the UI is a process that starts here
lineage = Lineage()
home = Home.find(lineage.exam_folder) if lineage.exam_folder.is_dir() else None

defs = dg.Definitions(
    assets=ASSETS,
    jobs=[refresh],
    schedules=[refresh_schedule(resolve_recipe(home).refresh)],
    sensors=[housekeeping, tidy_after_refresh, failure_alert],
    resources={"lineage": lineage},
    executor=dg.in_process_executor,  # a process a step would import torch again each time
)
