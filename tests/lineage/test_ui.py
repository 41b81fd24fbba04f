import json
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from http.client import HTTPConnection
from itertools import islice
from pathlib import Path

import dagster as dg
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from notescore_core.config.recipe import Refresh
from notescore_core.errors import InputError
from notescore_core.exam.home import Home
from notescore_pipeline.defs.resources import Lineage, open_instance
from notescore_pipeline.registry.versions import Registry
from notescore_pipeline.runner import servers
from notescore_pipeline.runner.refresh import refresh_schedule
from tests.engine.processes import assert_gone, free_port, is_alive, wait_until
from tests.lineage.helpers import (
    deliver,
    listening,
    notescore,
    plan_of,
    quick,
    server,
    small_exam,
    stages_made,
    stored,
    unsynced,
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


@contextmanager
def ui(exam, ports, *arguments):
    """Yields the process, and the links that it prints."""
    options = "--dagster-port", ports[0], "--mlflow-port", ports[1], *arguments
    with server("notescore_pipeline", "ui", exam, *options, stderr=subprocess.PIPE, text=True, umask=0) as process:
        printed = (line.strip().split(": ") for line in process.stderr if "?token=" in line)
        yield process, dict(islice(printed, 2))


def status(port, path, method="GET", body=None, **headers):
    connection = HTTPConnection("127.0.0.1", port)
    connection.request(method, path, body, {"Content-Type": "application/json", **headers})
    return connection.getresponse().status


def assert_only_the_owner_gets_in(home, ports, links, family):
    alias = json.dumps({"name": "notescore", "alias": "champion", "version": "1"})
    requests = [
        (ports[0], "/graphql", "POST", json.dumps({"query": "{ version }"})),
        (ports[1], "/model-versions/get-artifact?name=notescore&version=1&path=MLmodel"),
        (ports[1], "/api/2.0/mlflow/registered-models/alias", "POST", alias),
    ]
    websocket = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    websocket |= {"Sec-WebSocket-Key": "A" * 22 + "==", "Sec-WebSocket-Protocol": "graphql-ws"}
    token = (home.root / "ui.token").read_text()
    assert token in links["Dagster"]
    cookie = f"notescore-{min(ports)}={token}"
    for stranger in {}, {"Authorization": "Bearer guess"}, {"Cookie": cookie, "Origin": "http://127.0.0.1:1"}:
        assert [status(*request, **stranger) for request in requests] == [403] * 3
        assert status(ports[0], "/graphql", **websocket, **stranger) == 403
    assert status(ports[0], "/?token=guess") == 403
    assert Registry(home).aliases() == {}

    for owner in {"Cookie": cookie}, {"Authorization": f"Bearer {token}"}:
        assert [status(*request, **owner) for request in requests] == [200] * 3
        assert status(ports[0], "/graphql", **websocket, **owner) == 101

    pids = {member.pid for member in family}
    sockets = [each for each in psutil.net_connections("all") if each.pid in pids]
    assert {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN} == {("127.0.0.1", p) for p in ports}
    files = {Path(each.laddr) for each in sockets if each.family == socket.AF_UNIX and each.laddr}
    assert {file.stat().st_mode & 0o077 for file in files} == {0}
    commands = (process.info["cmdline"] or [] for process in psutil.process_iter(["cmdline"]))  # some end meanwhile
    assert not any(token in " ".join(command) for command in commands)


def test_the_graph_materialized_in_the_browser_gives_the_report_of_run(first_run, tiny_bert, tmp_path, page):
    exam, ports = small_exam(tmp_path / "exam"), (free_port(), free_port())
    with ui(exam, ports, "--recipe", "demo", *quick(tiny_bert)) as (_, links):
        page.goto(links["Dagster"].replace("/?", "/asset-groups?"))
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
            report = instance.get_latest_materialization_event(dg.AssetKey("cv_report")).asset_materialization
        ours, theirs = (json.loads((plan_of(e).cv_report / "report.json").read_text()) for e in (exam, first_run))
        assert "pseudo" in ours["stages"]
        assert ours == theirs
        page.goto(f"http://127.0.0.1:{ports[0]}{report.metadata['mlflow'].value}")
        page.get_by_role("link", name="The Dagster run").wait_for()
        page.goto(links["MLflow"])
        expect(page.get_by_text("refined_model 1").first).to_be_visible(timeout=120_000)


def test_a_usual_port_that_is_taken_is_passed_over_and_a_chosen_one_is_refused(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        taken = listener.getsockname()[1]
        monkeypatch.setitem(servers.USUAL_PORTS, "MLflow", taken)
        monkeypatch.setattr(servers, "_answers", lambda port: port == taken and listening(taken))
        assert servers.choose_ports({"Dagster": taken + 1, "MLflow": None})["MLflow"] == taken + 2
        with pytest.raises(InputError, match="--mlflow-port"):
            servers.choose_ports({"MLflow": taken})


def test_a_second_ui_on_a_home_is_refused_and_leaves_the_first_ones_token(tmp_path, capsys):
    home = Home.open(exam := small_exam(tmp_path / "exam"))
    (token := home.root / "ui.token").write_text("the first one's")
    with servers.only_ui(home):
        assert notescore("ui", exam) == 2
    assert "already running" in capsys.readouterr().err
    assert token.read_text() == "the first one's"


def test_an_encoder_that_cannot_be_loaded_is_refused_and_not_stored(trained, tmp_path):
    trained, ports = trained.rename(tmp_path / "exam"), ["--dagster-port", free_port(), "--mlflow-port", free_port()]
    before = plan_of(trained).recipe
    (tmp_path / "typo").mkdir()
    assert notescore("ui", trained, "--set", f"encoder={tmp_path / 'typo'}", *ports) == 2
    assert plan_of(trained).recipe == before


@pytest.mark.slow
def test_dagster_dev_loads_in_the_checkout(tmp_path, page):
    port, environment = free_port(), os.environ | {"NOTESCORE_EXAM": str(small_exam(tmp_path / "exam"))}
    with server("dagster", "dev", "--port", port, cwd=ROOT, env=environment | {"DAGSTER_HOME": str(tmp_path)}):
        wait_until(lambda: listening(port), 400, pause=1)
        page.goto(f"http://127.0.0.1:{port}/asset-groups")
        expect(page.get_by_text("pseudo_labels").first).to_be_visible(timeout=120_000)


def test_the_daemon_turns_a_dropped_file_into_a_version_and_no_stranger_gets_in(trained, tmp_path):
    """One test, because the servers take long to start."""
    trained = trained.rename(tmp_path / "exam")
    home, before, ports = Home.open(trained), stored(trained), (free_port(), free_port())

    superseded = plan_of(trained).release_model
    deliver(trained, "tonight.csv", tmp_path)
    with ui(trained, ports, "--set", "refresh.cron=* * * * *") as (process, links), open_instance(home) as instance:
        wait_until(lambda: not superseded.done, 1500, pause=1)
        with dg.build_schedule_context(instance, resources={"lineage": Lineage(exam=str(trained))}) as tick:
            schedule = refresh_schedule(Refresh())
            wait_until(lambda: "No new notes" in (schedule.evaluate_tick(tick).skip_message or ""), 60)
        (backfill,) = instance.get_backfills()
        *steps, job = [run for run in instance.get_runs() if "notescore/driven" not in run.tags]
        assert (job.job_name, job.status.name, backfill.status.name) == ("refresh", "SUCCESS", "COMPLETED_SUCCESS")
        assert instance.get_runs(limit=len(steps)) == steps
        assert {run.tags["dagster/backfill"] for run in steps} == {backfill.backfill_id}
        assert all(run.run_config["resources"] == backfill.run_config["resources"] for run in steps)
        assert all(instance.all_logs(run.run_id, dg.DagsterEventType.RUN_ENQUEUED) for run in steps)
        family = psutil.Process(process.pid).children(recursive=True)
        assert_only_the_owner_gets_in(home, ports, links, list(filter(is_alive, family)))
        process.terminate()
        assert process.wait(60) == 0
        assert_gone(family)
    assert list(Registry(home).versions()) == ["2", "1"]
    assert unsynced(home) == []
    made = stages_made(trained, before)
    assert made.count("unlabelled_shards") == 1
    assert {"mlm_checkpoint", "fold_model"}.isdisjoint(made)
