import re
import subprocess
import sys
from pathlib import Path

from tests.lineage.helpers import quick, read_rows

ROOT = Path(__file__).parents[2]

# Refuses, and writes down, any Python socket's attempt to look up or reach another machine.
GUARDED = """
import sys

def guard(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        address = arguments[1] if event in ("socket.connect", "socket.sendto") else arguments
        if not isinstance(address, str) and address[0] not in (None, "localhost", "127.0.0.1", "::1"):
            print("LEFT LOOPBACK", address[0], flush=True)
            raise OSError("blocked")

sys.addaudithook(guard)
"""


def python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def test_the_guard_notices_a_look_up():
    assert "LEFT LOOPBACK" in python(GUARDED + "sys.audit('socket.getaddrinfo', 'elsewhere.invalid', 443)").stdout


def test_the_demo_stays_on_this_machine_and_logs_no_note(tmp_path, tiny_bert):
    exam = tmp_path / "demo"
    # Libraries keep quiet by themselves under CI and pytest, so they must not see either.
    environment = {"HOME": str(tmp_path), "OMP_NUM_THREADS": "1", "PATH": str(Path(sys.executable).parent)}
    environment["NOTESCORE_LIVE_ENCODER"] = str(tiny_bert)  # like `encoder`, it would be downloaded
    code = GUARDED + "from notescore_pipeline.cli import main; main()"
    done = python(code, "demo", exam, *quick(tiny_bert, "pseudo.shard_notes=100"), env=environment)
    assert done.returncode == 0, done.stderr
    assert "LEFT LOOPBACK" not in done.stdout
    assert len(read_rows(exam / "scores" / "totals.csv")) == 300

    home = exam / "notescore"
    files = [*home.glob("dagster/**/*.*"), home / "mlflow" / "mlflow.db", *home.glob("mlflow/runs/**/*.*")]
    assert len(files) > 10
    logs = (done.stdout + done.stderr).encode() + b"".join(file.read_bytes() for file in files if file.is_file())
    lines = [
        max(re.split(r"[\r\n\"'<>&]", row["pn_history"]), key=len) for row in read_rows(exam / "patient_notes.csv")
    ]
    assert [line for line in lines if len(line) > 30 and line[:30].encode() in logs] == []


def test_help_and_the_definitions_import_no_torch(tmp_path):
    code = "import sys, notescore_pipeline.cli, notescore_pipeline.definitions; print('torch' in sys.modules)"
    assert python(code, cwd=tmp_path).stdout == "False\n"


def test_the_checkout_and_every_home_turn_dagster_telemetry_off():
    settings = (ROOT / "dagster.yaml").read_text()
    assert settings == (ROOT / "notescore_pipeline" / "dagster.yaml").read_text()
    assert "telemetry:\n  enabled: false" in settings
