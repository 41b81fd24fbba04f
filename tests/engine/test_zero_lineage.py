"""`notescore run` under ZeRO, on two CPU processes."""

import sys

import psutil
import pytest

from notescore_pipeline.registry.versions import Registry
from tests.engine.processes import assert_gone, ranks_among, wait_until
from tests.engine.runs import TinyExam

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="DeepSpeed is Linux-only")
ZERO = "zero.stage=2", "zero.processes=2"


def test_the_lineage_completes_without_a_compiler_after_a_kill(tiny_deberta, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    exam = TinyExam.write(tmp_path / "exam", tiny_deberta)

    run = exam.start_run(*ZERO)
    wait_until(lambda: any(exam.folder.glob("*/work/*/*/*/*/*/*/step-*")) or not run.is_alive())
    family = psutil.Process(run.pid).children(recursive=True)
    assert set(ranks_among(family)) == {"0", "1"}
    run.kill()
    assert_gone(family)
    exam.run(*ZERO)

    exam.assert_at_rest()
    assert Registry(exam.home).resolve().version == "1"
    finished = [run for run in exam.mlflow_runs() if run.info.status == "FINISHED"]
    resumed, *others = filter(None, map(exam.logged_steps, finished))
    assert resumed[0] > 1
    assert len(others) == 5
    assert all(steps == list(range(1, len(steps) + 1)) for steps in others)
