"""Keeps the files that `score` wrote in step with the decisions, while faculty review."""

import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Self

from notescore_core.errors import InputError, NotescoreError
from notescore_core.exam.decisions import Decisions
from notescore_core.grades.scored import read_record
from notescore_core.reports.publishing import is_final, publish_again

PAUSE = 2.0  # seconds without a decision, after which the files are rewritten


class Refresher:
    """Rewrites the files whenever the reviewer pauses, and once more on leaving."""

    def __init__(self, log: Decisions, folder: Path, tell: Callable[[str], None]) -> None:
        self._log, self._folder, self._tell = log, folder, tell
        self._final = is_final(folder)
        self._written = read_record(folder)["decisions_revision"]
        if self._written > log.revision():
            raise InputError(
                f"The grades in {folder} hold decisions that {log.path} lacks, and reviewing would drop them. "
                "Give the --home that they were scored with, or score again."
            )
        self._failed: int | None = None  # the revision that could not be written
        self._leaving = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._leaving.set()
        self._thread.join()
        if self._written != self._log.revision():
            for remark in publish_again(self._log, self._folder).remarks:
                self._tell(remark)
        self._final = is_final(self._folder)

    @property
    def state(self) -> str:
        if self._final:
            return "frozen"
        if self._written == self._log.revision():
            return "current"
        return "updating" if self._failed is None else "failed"

    def _watch(self) -> None:
        seen = self._log.revision()
        while not self._leaving.wait(PAUSE):
            previous, seen = seen, self._log.revision()
            if seen == previous and seen not in (self._written, self._failed):
                self._refresh_aside(seen)

    def _refresh_aside(self, revision: int) -> None:
        """In a process of its own: a thread would hold the interpreter, and make the page wait."""
        command = [sys.executable, "-P", "-m", __name__, str(self._log.path), str(self._folder)]
        child = subprocess.run(command, capture_output=True, text=True, check=False, start_new_session=True)
        if output := (child.stdout + child.stderr).strip():
            self._tell(output)
        self._final = is_final(self._folder)  # `score --final` may have run since the page opened
        self._written, self._failed = (self._written, revision) if child.returncode else (revision, None)


if __name__ == "__main__":
    try:
        print("\n".join(publish_again(Decisions(Path(sys.argv[1])), Path(sys.argv[2])).remarks))
    except (NotescoreError, OSError) as error:
        sys.exit(f"{error} Your decisions are saved, and the files will be tried again.")
