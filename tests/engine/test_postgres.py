"""The lineage under Dagster's run queue, with both stores in a PostgreSQL server that the test starts.

It takes some minutes, so it runs only with NOTESCORE_TEST_POSTGRES set to the folder of PostgreSQL's programs.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import dagster as dg
import pytest
import yaml

from notescore_core.lineage.store import lock
from notescore_pipeline.defs.assets import ASSETS
from notescore_pipeline.defs.resources import dagster_home, fresh_plan, open_instance
from notescore_pipeline.launch.lifeline import child
from notescore_pipeline.registry.versions import Registry
from tests.engine.processes import free_port, wait_until
from tests.engine.runs import TinyExam

PROGRAMS = os.environ.get("NOTESCORE_TEST_POSTGRES")
pytestmark = pytest.mark.skipif(not PROGRAMS, reason="set NOTESCORE_TEST_POSTGRES=/usr/lib/postgresql/VERSION/bin")

MATERIALIZE_ALL = """
mutation ($assets: [AssetKeyInput!]) {
  launchPartitionBackfill(backfillParams: {assetSelection: $assets, allPartitions: true}) {
    ... on LaunchBackfillSuccess { backfillId }
  }
}
"""


@pytest.fixture
def postgres():
    """The URL of a server on loopback, with the databases `dagster` and `mlflow`."""
    user, port = "nobody" if os.getuid() == 0 else None, free_port()  # PostgreSQL won't run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def call(program, *arguments):
            subprocess.run([Path(PROGRAMS, program), *arguments], user=user, cwd=folder, check=True)

        call("initdb", "--pgdata=data", "--username=notescore", "--auth=trust", "--encoding=UTF8", "--no-locale")
        settings = f"-c listen_addresses=127.0.0.1 -c port={port} -c unix_socket_directories= -c fsync=off"
        call("pg_ctl", "start", "--pgdata=data", "--log=log", f"--options={settings}")
        try:
            for database in "dagster", "mlflow":
                call("createdb", "--host=127.0.0.1", f"--port={port}", "--username=notescore", database)
            yield f"postgresql+psycopg2://notescore@127.0.0.1:{port}"
        finally:
            call("pg_ctl", "stop", "--pgdata=data", "--mode=immediate")


def configure(home):
    """As docs/scaling.md has it."""
    folder = dagster_home(home)
    folder.mkdir()
    settings = yaml.safe_load((Path(__file__).parents[2] / "notescore_pipeline" / "dagster.yaml").read_bytes())
    settings["storage"] = {"postgres": {"postgres_url": {"env": "DAGSTER_POSTGRES_URL"}}}
    settings["concurrency"]["runs"]["max_concurrent_runs"] = 2
    (folder / "dagster.yaml").write_text(yaml.safe_dump(settings), encoding="utf-8")


def materialize_all(home, port):
    """The backfill's id, or None while the server is starting."""
    assets = [{"path": key.path} for definition in ASSETS for key in definition.keys]
    body = json.dumps({"query": MATERIALIZE_ALL, "variables": {"assets": assets}}).encode()
    with suppress(OSError):
        headers = {
            "Content-Type": "application/json",
            "Authorization": f"Bearer {(home.root / 'ui.token').read_text()}",
        }
        with build_opener(ProxyHandler({})).open(
            Request(f"http://127.0.0.1:{port}/graphql", body, headers)
        ) as response:
            return json.load(response)["data"]["launchPartitionBackfill"]["backfillId"]


def test_two_queued_workers_label_different_folds_at_once(postgres, tiny_bert, tmp_path, monkeypatch):
    monkeypatch.setenv("DAGSTER_POSTGRES_URL", f"{postgres}/dagster")
    monkeypatch.setenv("NOTESCORE_MLFLOW_URI", f"{postgres}/mlflow")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    exam, port = TinyExam.write(tmp_path / "exam", tiny_bert), free_port()
    home = exam.home
    configure(home)
    ports = f"--dagster-port={port}", f"--mlflow-port={free_port()}"

    def labelling():
        assert not instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE]))
        return {run.info.run_name for run in exam.mlflow_runs() if run.info.status == "RUNNING"}

    with child([sys.executable, "-m", "notescore_pipeline", "ui", *exam.options(), *ports]) as ui:
        backfill = wait_until(lambda: ui.poll() is not None or materialize_all(home, port), pause=2)
        assert ui.poll() is None
        plan = fresh_plan(home)
        with open_instance(home) as instance:
            # Labelling a tiny shard takes no time, so each worker is kept at its last one until both have come.
            with ExitStack() as held:
                for output in (plan.pseudo_labels(fold, list(plan.shards)[-1]) for fold in (0, 1)):
                    held.enter_context(lock(home.root, f"{output.stage}-{output.key}"))
                wait_until(lambda: labelling() == {"pseudo_labels 0", "pseudo_labels 1"}, 1800, pause=2)
            wait_until(lambda: instance.get_backfill(backfill).status.name != "REQUESTED", 1800, pause=2)

            assert instance.get_backfill(backfill).status.name == "COMPLETED_SUCCESS"
            queued = [run for run in instance.get_runs() if dg.AssetKey("pseudo_labels") in (run.asset_selection or ())]
            assert len(queued) == 2
            assert all(instance.all_logs(run.run_id, of_type=dg.DagsterEventType.RUN_ENQUEUED) for run in queued)

    assert list(Registry(home).versions()) == ["1"]
    assert list(home.root.rglob("*.db")) == []
    assert "nothing to train" in exam.run()
