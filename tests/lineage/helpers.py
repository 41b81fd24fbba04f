import csv
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import dagster as dg
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest

from notescore_core.demo.writer import write_demo_exam
from notescore_core.exam.home import Home
from notescore_core.lineage.stages import STAGES
from notescore_pipeline import cli
from notescore_pipeline.defs.assets import ASSETS
from notescore_pipeline.defs.resources import Lineage, fresh_plan, open_instance


def quick(encoder, *more):
    """Arguments for a run that takes seconds."""
    changes = [f"encoder={encoder}", "train.epochs=2", "pseudo.shard_notes=10", "device.precision=fp32", *more]
    return [word for change in changes for word in ("--set", change)]


def small_exam(folder):
    write_demo_exam(folder, labelled=36, unlabelled=18)
    return folder


def notescore(*arguments):
    """The command's exit status. It runs in this process, which spares the imports."""
    before, sys.argv = sys.argv, ["notescore", *map(str, arguments)]
    try:
        cli.main()
    except SystemExit as stop:
        return stop.code
    finally:
        sys.argv = before


def plan_of(exam):
    return fresh_plan(Home.open(exam))


def failed_checks(home):
    keys = [key for asset in ASSETS for key in asset.check_keys]
    with open_instance(home) as instance:
        latest = instance.event_log_storage.get_latest_asset_check_execution_by_key(keys)
    return {key.name for key in keys if latest[key].status.name != "SUCCEEDED"}


def unsynced(home):
    """The assets and partitions that Dagster's pages would show as out of date."""
    plan, graph = fresh_plan(home), dg.Definitions(ASSETS, resources={"lineage": Lineage()}).resolve_asset_graph()
    assets = [(name, part) for name, stage in STAGES.items() if stage.asset for part in plan.outputs_of(name)]
    with open_instance(home) as instance:
        resolver = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance))
        return [each for each in assets if resolver.get_status(dg.AssetKey(each[0]), each[1] or None).name != "FRESH"]


def stored(exam):
    """When each output in the store was made."""
    summaries = (exam / "notescore" / "assets").glob("*/*/summary.json")
    return {f"{path.parent.parent.name}/{path.parent.name}": path.stat().st_mtime_ns for path in summaries}


def stages_made(exam, before):
    return sorted(name.split("/")[0] for name, made in stored(exam).items() if before.get(name) != made)


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows):
    path.parent.mkdir(exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def deliver(exam, name, scratch, count=6):
    """Drops notes that the exam doesn't have yet into incoming/, as a file whose copying is long over."""
    write_demo_exam(scratch / "later", labelled=36, unlabelled=18 + count)
    write_rows(scratch / name, read_rows(scratch / "later" / "patient_notes.csv")[-count:])
    os.utime(scratch / name, (0, 0))
    (exam / "incoming").mkdir(exist_ok=True)
    (scratch / name).rename(exam / "incoming" / name)


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def server(*arguments, **options):
    process = subprocess.Popen([sys.executable, "-m", *map(str, arguments)], start_new_session=True, **options)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
