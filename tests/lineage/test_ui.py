import json
import os
import shutil
from pathlib import Path

import dagster as dg
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from notescore_core.exam.home import Home
from notescore_pipeline.defs.resources import open_instance
from notescore_pipeline.registry.tracking import Tracker
from notescore_pipeline.registry.versions import Registry
from tests.engine.processes import free_port, wait_until
from tests.lineage.helpers import (
    deliver,
    listening,
    plan_of,
    quick,
    server,
    small_exam,
    stages_made,
    stored,
)

ROOT = Path(__file__).parents[2]


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 1900, "height": 800})
        page.set_default_timeout(120_000)
        page.route(lambda url: not url.startswith("http://127.0.0.1"), lambda route: route.abort())
        yield page


def ui(exam, ports, *arguments):
    return server("notescore_pipeline", "ui", exam, "--dagster-port", ports[0], "--mlflow-port", ports[1], *arguments)


@pytest.mark.slow
def test_the_graph_materialized_in_the_browser_gives_the_report_of_run(first_run, tiny_bert, tmp_path, page):
    exam, ports = small_exam(tmp_path / "exam"), (free_port(), free_port())
    with ui(exam, ports, "--recipe", "demo", *quick(tiny_bert)):
        wait_until(lambda: all(map(listening, ports)), 400, pause=1)
        page.goto(f"http://127.0.0.1:{ports[0]}/asset-groups")
        page.get_by_role("button", name="Materialize all").click()
        page.get_by_role("button", name="Launch backfill").click()
        expect(page.get_by_role("button", name="Launch backfill")).to_be_hidden(timeout=120_000)
        page.goto("about:blank")  # the graph's polling would take a core from the runs
        with open_instance(Home.open(exam)) as instance:
            wait_until(
                lambda: any(b.status.name.startswith("COMPLETED") for b in instance.get_backfills()), 1500, pause=1
            )
            assert {run.status for run in instance.get_runs()} == {dg.DagsterRunStatus.SUCCESS}
            assert instance.get_latest_materialization_event(dg.AssetKey("champion"))
        ours, theirs = (json.loads((plan_of(e).cv_report / "report.json").read_text()) for e in (exam, first_run))
        assert "pseudo" in ours["stages"]
        assert ours == theirs
        page.goto(f"http://127.0.0.1:{ports[1]}/#/experiments/{Tracker(Home.open(exam)).store.experiment_id}/runs")
        expect(page.get_by_text("refined_model 1").first).to_be_visible(timeout=120_000)


@pytest.mark.slow
def test_dagster_dev_loads_in_the_checkout(tmp_path, page):
    port, environment = free_port(), os.environ | {"NOTESCORE_EXAM": str(small_exam(tmp_path / "exam"))}
    with server("dagster", "dev", "--port", port, cwd=ROOT, env=environment | {"DAGSTER_HOME": str(tmp_path)}):
        wait_until(lambda: listening(port), 400, pause=1)
        page.goto(f"http://127.0.0.1:{port}/asset-groups")
        expect(page.get_by_text("pseudo_labels").first).to_be_visible(timeout=120_000)


def test_the_daemon_turns_a_dropped_file_into_a_version_and_then_skips(trained, tmp_path):
    trained = trained.rename(tmp_path / "exam")
    home, before, ports = Home.open(trained), stored(trained), (free_port(), free_port())

    def skips(instance):
        states = [state for state in instance.all_instigator_state() if state.name == "scheduled_refresh"]
        ticks = [tick for state in states for tick in instance.get_ticks(state.instigator_origin_id, state.selector_id)]
        return [tick.skip_reason for tick in ticks if tick.skip_reason and "No new notes" in tick.skip_reason]

    with ui(trained, ports, "--set", "refresh.cron=* * * * *") as process, open_instance(home) as instance:
        deliver(trained, "tonight.csv", tmp_path)
        wait_until(lambda: skips(instance), 900, pause=1)
        assert [run.status for run in instance.get_runs(dg.RunsFilter(job_name="refresh"))] == [
            dg.DagsterRunStatus.SUCCESS
        ]
        family = {member.pid for member in psutil.Process(process.pid).children(recursive=True)}
        sockets = [c for c in psutil.net_connections() if c.pid in family and c.status == psutil.CONN_LISTEN]
        assert {c.laddr.port for c in sockets} >= set(ports)
        assert {c.laddr.ip for c in sockets} <= {"127.0.0.1", "::1"}
        process.terminate()
        assert process.wait(60) == 0
        assert not any(map(listening, ports))
    assert list(Registry(home).versions()) == ["2", "1"]
    made = stages_made(trained, before)
    assert made.count("unlabelled_shards") == 1
    assert {"mlm_checkpoint", "fold_model"}.isdisjoint(made)
