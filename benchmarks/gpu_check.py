"""`python -m benchmarks.gpu_check [PART]...` checks this machine's GPU within 9 minutes. docs/gpus.md has the parts."""

import argparse
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from notescore_core.config.gpus import gpu_count

SECONDS = {"cards": 30, "kernels": 130, "learning": 80, "inference": 140, "training": 150}


def run_all(parts: Mapping[str, tuple[list[str], float]]) -> bool:
    """Runs each command for at most its seconds, whatever became of the others. True if all passed."""
    verdicts = {}
    for name, (command, limit) in parts.items():
        print(f"\n== {name}", flush=True)
        started = time.monotonic()
        verdicts[name] = _run(command, limit), time.monotonic() - started
    print("\n== summary")
    for name, (failure, seconds) in verdicts.items():
        print(f"{name:10}{seconds:5.0f} s  {f'FAILED: {failure}' if failure else 'passed'}")
    return not any(failure for failure, _ in verdicts.values())


def _run(command: list[str], limit: float) -> str | None:
    """In a process of its own, as a faulty kernel spoils CUDA for the rest of one."""
    with subprocess.Popen(command, cwd=Path(__file__).parents[1], start_new_session=True) as part:
        try:
            return f"exit status {status}" if (status := part.wait(limit)) else None
        except subprocess.TimeoutExpired:
            return "stopped at its time limit"
        finally:
            if part.poll() is None:
                os.killpg(part.pid, signal.SIGKILL)  # with the compiler's workers


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"default: {' '.join(SECONDS)}")
    names = parser.parse_args().parts or SECONDS
    if unknown := set(names) - set(SECONDS):
        parser.error(f"there is no part {min(unknown)!r}; choose from {', '.join(SECONDS)}")
    if not gpu_count():
        os.environ["TRITON_INTERPRET"] = "1"
    command = [sys.executable, "-u", "-m", "benchmarks.gpu_parts"]
    sys.exit(not run_all({name: ([*command, name], SECONDS[name]) for name in names}))


if __name__ == "__main__":
    main()
