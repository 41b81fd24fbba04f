"""Keeps the files that `score` wrote in step with the decisions, while faculty review."""

import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from notescore_core.errors import NotescoreError
from notescore_core.exam.decisions import Decisions
from notescore_core.grades.scored import read_record, require_log
from notescore_core.reports.publishing import publish_again

PAUSE = 2.0  # seconds without a decision, after which the files are rewritten
PATIENCE = 30  # pauses, after which they are rewritten although raters never rest, or tried again after a failure


class Refresher:
    """Rewrites the files whenever the raters pause, and once more on leaving. Only the folder says what it holds."""

    def __init__(self, log: Decisions, folder: Path, tell: Callable[[str], None]) -> None:
        self._log, self._folder, self._tell = log, folder, tell
        self._record = read_record(folder)
        require_log(log, folder)
        self._listed: int | None = None  # the revision in the list of changes to final grades
        self._failure: str | None = None
        self._leaving = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._leaving.set()
        self._thread.join()
        if self._behind():
            for remark in publish_again(self._log, self._folder).remarks:
                self._tell(remark)

    def scoring(self) -> object:
        """Changes when the folder is scored again."""
        record = self._read_record()
        return [record[name] for name in ("scored_at", "model", "notes", "items")]

    @property
    def state(self) -> str:
        if self._read_record()["final"]:
            return "frozen"
        if not self._behind():
            return "current"
        return "failed" if self._failure else "updating"

    def _read_record(self) -> dict[str, Any]:
        with suppress(FileNotFoundError):  # it leaves for a moment while the files are replaced
            self._record = read_record(self._folder) or self._record
        return self._record

    def _behind(self) -> bool:
        record, now = self._read_record(), self._log.stamp()
        if record["final"]:
            return now["revision"] not in (record["decisions_revision"], self._listed)
        # The path counts too: from the start of a review, the folder must know which log has its decisions.
        return now["revision"] != record["decisions_revision"] or now != record.get("log", now)

    def _watch(self) -> None:
        seen, due = None, 0.0
        while not self._leaving.wait(PAUSE):
            try:
                previous, seen = seen, self._log.revision()
                if not self._behind():
                    due, self._failure = time.monotonic() + PATIENCE * PAUSE, None
                elif (seen == previous and not self._failure) or time.monotonic() > due:
                    self._refresh_aside(seen)
                    due = time.monotonic() + PATIENCE * PAUSE
            except (NotescoreError, OSError) as error:  # a locked log or a full disk may pass
                self._fail(str(error))

    def _refresh_aside(self, revision: int) -> None:
        """In a process of its own: a thread would hold the interpreter, and make the page wait."""
        command = [sys.executable, "-P", "-m", __name__, str(self._log.path), str(self._folder)]
        child = subprocess.run(command, capture_output=True, text=True, check=False, start_new_session=True)
        output = (child.stdout + child.stderr).strip()
        if child.returncode:
            return self._fail(output or "Rewriting the grade files was cut short.")
        self._listed, self._failure = revision, None
        if output:
            self._tell(output)

    def _fail(self, cause: str) -> None:
        if cause != self._failure:
            self._tell(f"{cause} Saved decisions are kept, and the files will be tried again.")
        self._failure = cause


if __name__ == "__main__":
    try:
        print("\n".join(publish_again(Decisions(Path(sys.argv[1])), Path(sys.argv[2])).remarks))
    except (NotescoreError, OSError) as error:
        sys.exit(str(error))
