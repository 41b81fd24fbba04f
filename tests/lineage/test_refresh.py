"""The refresh up to its backfill. test_ui.py has the daemon run one."""

from concurrent.futures import ThreadPoolExecutor, wait
from datetime import timedelta

import dagster as dg
import pytest
from dagster._core.execution.backfill import BulkActionStatus
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteJobOrigin, RemoteRepositoryOrigin
from dagster._core.test_utils import create_run_for_test

from notescore_core.exam.home import Home
from notescore_pipeline.defs import liveness
from notescore_pipeline.defs.assets import ASSETS
from notescore_pipeline.defs.resources import Lineage, open_instance
from notescore_pipeline.runner import backfills
from notescore_pipeline.runner.driver import run_lineage
from notescore_pipeline.runner.refresh import housekeeping, refresh
from notescore_pipeline.runner.servers import only_ui
from tests.lineage.helpers import notescore, plan_of


@pytest.fixture
def instance(trained):
    with open_instance(Home.open(trained)) as instance:
        yield instance


def launch(instance, exam, **settings):
    refresh.execute_in_process(instance=instance, resources={"lineage": Lineage(exam=str(exam), **settings)})
    return backfills.latest_refresh(instance)


def test_the_launchpads_settings_go_to_a_backfill_of_every_asset_and_are_not_stored(trained, instance):
    before, runs = plan_of(trained), instance.get_runs_count()
    backfill = launch(instance, trained, set=["folds=3"])
    assert instance.get_runs_count() == runs + 1
    assert set(backfill.asset_selection) == {key for asset in ASSETS for key in asset.keys}
    assert Lineage(**backfill.run_config["resources"]["lineage"]["config"]).plan().recipe.folds == 3
    assert plan_of(trained).recipe == before.recipe

    with dg.build_sensor_context(instance=instance, resources={"lineage": Lineage(exam=str(trained))}) as context:
        housekeeping(context)
    assert instance.get_dynamic_partitions("fold") == ["0", "1", "2"]  # a backfill fails if it loses one
    with pytest.raises(dg.Failure, match=f"under way, as backfill {backfill.backfill_id}"):
        launch(instance, trained)
    with pytest.raises(dg.Failure, match="takes no `own_mlm`"):
        launch(instance, trained, own_mlm=True)


def test_run_waits_for_a_refresh_while_its_daemon_is_up(trained, instance, monkeypatch):
    monkeypatch.setattr(backfills, "POLL_SECONDS", 0.05)
    backfill, plan = launch(instance, trained), plan_of(trained)
    runs = instance.get_runs_count()
    with ThreadPoolExecutor(1) as pool, only_ui(plan.home):
        run = pool.submit(run_lineage, plan.home, plan.recipe)
        wait([run], timeout=1.5)
        assert (instance.get_runs_count(), backfills.unfinished_refresh(instance)) == (runs, backfill)
        instance.update_backfill(backfill.with_status(BulkActionStatus.COMPLETED_FAILED))
        run.result(timeout=300)
    assert instance.get_runs_count() > runs  # Dagster may have heard of other outputs meanwhile


def test_run_cancels_a_refresh_whose_daemon_has_stopped(trained, instance):
    backfill = launch(instance, trained)
    origin = RemoteJobOrigin(RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("ours"), "repository"), "job")
    queued = create_run_for_test(
        instance, tags=backfill.tags, status=dg.DagsterRunStatus.QUEUED, remote_job_origin=origin
    )
    assert notescore("run", trained, "--no-release") == 0
    assert backfills.latest_refresh(instance).status.name == "CANCELED"
    assert instance.get_run_by_id(queued.run_id).status.name == "CANCELED"


def test_a_run_whose_process_died_as_it_started_does_not_hold_up_the_queue(trained, instance, monkeypatch):
    run = create_run_for_test(instance, status=dg.DagsterRunStatus.STARTING)
    for patience, status in (liveness.LONGEST_START, "STARTING"), (timedelta(0), "FAILURE"):
        monkeypatch.setattr(liveness, "LONGEST_START", patience)
        liveness.close_killed_runs(instance, Home.open(trained))
        assert instance.get_run_by_id(run.run_id).status.name == status
