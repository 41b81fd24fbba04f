import subprocess
import sys

from benchmarks import gpu_check

BARE_IMAGE = """
import sys
sys.modules.update(dict.fromkeys(["polars", "dagster", "deepspeed", "mlflow", "pydantic"]))
import benchmarks.gpu_check, benchmarks.gpu_parts
del sys.modules["pydantic"]
benchmarks.gpu_parts.learning()
"""


def test_the_parts_import_and_a_model_learns_without_the_pipelines_packages():
    result = subprocess.run([sys.executable, "-c", BARE_IMAGE], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Token F1" in result.stdout


def test_a_part_that_fails_or_hangs_is_reported_and_the_rest_run(capfd):
    parts = {
        "hangs": (["sh", "-c", "sleep 600"], 0.2),
        "fails": (["sh", "-c", "echo a figure; exit 3"], 60),
        "works": (["true"], 60),
    }
    assert not gpu_check.run_all(parts)
    printed = capfd.readouterr().out
    assert "a figure" in printed
    verdicts = [line.partition(" s  ")[2] for line in printed.splitlines()[-3:]]
    assert verdicts == ["FAILED: stopped at its time limit", "FAILED: exit status 3", "passed"]
    assert gpu_check.run_all({"works": parts["works"]})


def test_the_time_limits_add_up_to_less_than_nine_minutes():
    assert sum(gpu_check.SECONDS.values()) < 9 * 60
