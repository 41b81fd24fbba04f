"""`notescore run` on a tiny exam, in processes that can be killed, and what it leaves in a home."""

import multiprocessing
import os
import re
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from notescore_core.demo.writer import write_demo_exam
from notescore_core.exam.home import Home
from notescore_pipeline.defs.resources import open_instance
from notescore_pipeline.registry.tracking import Tracker

SETTINGS = {
    "folds": 2,
    "mlm.epochs": 1,
    "mlm.token_budget": 2000,
    "mlm.batch_tokens": 500,
    "train.token_budget": 2000,
    "train.batch_tokens": 500,
    "train.dropout": "true",
    "train.learning_rate": 1e-3,
    "pseudo.shard_notes": 6,
    "pseudo.draft_below": -1,
    "device.checkpoint_seconds": 0,
    "device.precision": "fp32",
}
# Imported once, by a server that forks a process for each run.
PRELOADED = [
    __name__,
    "notescore_pipeline.cli",
    "notescore_pipeline.runner.driver",
    "notescore_core.training.loop",
    "mlflow.store.model_registry.sqlalchemy_store",
    "mlflow.store.tracking.sqlalchemy_store",
    "torch._dynamo",
    "transformers.models.bert.modeling_bert",
]


@dataclass(frozen=True)
class TinyExam:
    folder: Path
    encoder: Path

    @classmethod
    def write(cls, folder, encoder):
        write_demo_exam(folder, labelled=12, unlabelled=12)
        return cls(folder, encoder)

    @property
    def home(self):
        return Home.open(self.folder)

    def options(self, *changes):
        settings = [f"{key}={value}" for key, value in {"encoder": self.encoder, **SETTINGS}.items()]
        return [str(self.folder), "--recipe", "demo", *(f"--set={change}" for change in (*settings, *changes))]

    def start_run(self, *changes, **options):
        return self.start("run", *self.options(*changes), **options)

    def start(self, *words, kill_at=None, largest_file=None):
        """`kill_at` is a pattern: the run gets SIGKILL when about to rename something to a path that matches."""
        server = multiprocessing.get_context("forkserver")
        server.set_forkserver_preload(PRELOADED)
        environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "-1"}
        arguments = list(map(str, words)), environment, self._log, kill_at, largest_file
        self._log.unlink(missing_ok=True)
        process = server.Process(target=_command, args=arguments)
        process.start()
        return process

    def run(self, *changes, expect=0, **options):
        """Returns what the run printed."""
        return self.finish(self.start_run(*changes, **options), expect)

    def finish(self, process, expect=0):
        process.join(1800)
        process.kill()
        output = self._log.read_text(encoding="utf-8")
        assert process.exitcode == expect, output
        return output

    @property
    def _log(self):
        return self.folder.with_suffix(".log")

    def models(self):
        root = self.home.root / "assets"
        return {str(folder.relative_to(root)): folder for folder in root.glob("*/*/model")}

    def mlflow_runs(self):
        """Oldest first."""
        tracker = Tracker(self.home)
        return tracker.client.search_runs([tracker.store.experiment_id], order_by=["start_time"])

    def logged_steps(self, run):
        return sorted(point.step for point in Tracker(self.home).client.get_metric_history(run.info.run_id, "loss"))

    def assert_at_rest(self):
        """No stuck run, held lock or half-written output."""
        root = self.home.root
        with open_instance(self.home) as instance:
            assert all(run.is_finished for run in instance.get_runs())
        assert "RUNNING" not in {run.info.status for run in self.mlflow_runs()}
        for file in root.rglob("*.lock"):
            with FileLock(file, timeout=0):
                pass
        assert [*root.glob("work/*/*"), *root.rglob("*partial*")] == []
        assert all((output / "summary.json").exists() for output in root.glob("assets/*/*"))


def _command(arguments, environment, log, kill_at, largest_file):
    import resource

    from notescore_pipeline.cli import main

    def kill(event, details):
        if event == "os.rename" and re.search(kill_at, str(details[1])):
            os.kill(os.getpid(), signal.SIGKILL)

    if kill_at:
        sys.addaudithook(kill)
    if largest_file:
        sys.dont_write_bytecode = True  # Python would keep a cached module that the limit has cut short
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[1:] = arguments
    main()
