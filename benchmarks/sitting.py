"""Plays the faculty in a sitting from no marks, through the review page's API, with a corpus's marks as the truth.

    python -m benchmarks.sitting EXAM [--seeds N] [--shares PERCENT ...] [--hasty] [--keep DIR] [--timings]

An answer to a group is one decision, and each member taken out is another. A yes gives only the words shown, and
selecting others is one more. Kappa is over all pairs, and the shares are decisions as a percentage of them.
Faculty know each whole note. With --hasty they read only the sentences and phrases that a group lists.
"""

import argparse
import http.client
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import numpy as np
import polars as pl
import psutil

from benchmarks.results import Result
from benchmarks.table import as_markdown
from notescore_core.exam.decisions import Decisions
from notescore_core.exam.exam import PAIR, Exam
from notescore_core.exam.home import Home
from notescore_core.exam.reader import read_exam
from notescore_core.grades.grades import overridden
from notescore_core.metrics.counts import pair_counts, summarize
from notescore_core.review.queues import live_queue
from notescore_core.review.server import create_app
from notescore_core.review.sitting import Sitting
from notescore_core.scoring.live.grader import LiveGrader

LARGE, TIMED = 2500, 200  # notes, and decisions timed on them
Json = dict[str, Any]
Call = Callable[[str, Json], Json]
Truth = dict[tuple[str, str], tuple[bool, list[list[int]] | None]]


class Checkpoint(NamedTuple):
    kappa: float
    agreement: float
    figures: Json  # what the page showed


def reply(question: Json, truth: Truth, hasty: bool = False) -> tuple[Json, int]:
    """What faculty who know the truth would send, and how many decisions that takes."""
    item, marks, selections = question["item"]["key"], [], 0
    for member in question["members"]:
        found, spans = truth[member["key"], item]
        if question["blind"] or not found:
            spans = None
        elif not spans or _overlap(spans, [member["span"]]):
            spans = [member["span"]]
        elif hasty and not _overlap(spans, [member["sentence"], *member["others"]]):
            found, spans = False, None
        else:
            selections += 1
        marks.append({"note": member["key"], "found": found, "spans": spans})
    yes = sum(mark["found"] for mark in marks)
    return {"item": item, "blind": question["blind"], "marks": marks}, 1 + min(yes, len(marks) - yes) + selections


def _overlap(spans: list[list[int]], others: list[list[int]]) -> bool:
    return any(start < last and first < end for start, end in spans for first, last in others)


def play(call: Call, truth: Truth, hasty: bool = False) -> Iterator[tuple[int, Json]]:
    """The decisions so far and the page's view, before each answer and after the last. An answer may cost several."""
    spent, view = 0, call("question", {})
    while view["question"]:
        answer, cost = reply(view["question"], truth, hasty)
        yield spent + cost, view
        spent, view = spent + cost, call("answer", answer)["view"]
    yield sys.maxsize, view


def sit(exam: Exam, home: Home, log: Decisions, shares: Sequence[float], hasty: bool) -> list[Checkpoint]:
    """`exam` has the true marks, which the grader is not given."""
    bare = replace(exam, labels=exam.labels.clear())
    grader = LiveGrader(bare, home)
    client = create_app(Sitting(lambda: live_queue(bare, grader), log, ["script"]), {"script": "token"}).test_client()

    def call(path: str, body: Json) -> Json:
        response = client.post(f"/api/{path}", json=body, headers={"X-Token": "token"})
        assert response.status_code == 200, response.text
        return response.get_json()

    checkpoints: list[Checkpoint] = []
    for would_spend, view in play(call, _truth(exam), hasty):
        while would_spend > shares[len(checkpoints)] / 100 * exam.labels.height:
            true = summarize(pair_counts(overridden(grader.answers(), log.on(bare)), exam.labels))
            checkpoints.append(Checkpoint(true["kappa"], true["found_accuracy"], view["progress"]["figures"]))
            if len(checkpoints) == len(shares):
                return checkpoints
    return checkpoints


def accuracy(exam: Exam, home: Home, seeds: int, shares: Sequence[float], hasty: bool) -> Iterator[Result]:
    """Seed 0 is the exam as it is. The others give the notes other keys, which draws other blind checks."""
    sittings = [sit(exam, home, home.log, shares, hasty)]
    for seed in range(1, seeds):
        key = pl.col("note_key") + f"{seed:x}"
        other = replace(exam, notes=exam.notes.with_columns(key), labels=exam.labels.with_columns(key))
        sittings.append(sit(other, home, Decisions(home.root / f"seed-{seed}.sqlite"), shares, hasty))
    for share, points in zip(shares, zip(*sittings, strict=True), strict=True):
        work, kappas = f"Decisions on {share:g}% of {exam.labels.height:,} pairs", [each.kappa for each in points]
        held = sum(each.figures["low"] <= each.agreement <= each.figures["high"] for each in points)
        true, stated, low, high = np.mean(
            [(each.agreement, *(each.figures[name] for name in ("agreement", "low", "high"))) for each in points], 0
        )
        means = f"on average it is {true:.3f}, and the page says {stated:.3f} ({low:.3f} to {high:.3f})"
        yield Result(work, "kappa", float(np.mean(kappas)), "", f"{min(kappas):.3f} to {max(kappas):.3f}")
        yield Result(work, "the interval holds the agreement", held, f"of {seeds} sittings", means)
        yield Result(work, "the page says to stop", sum(each.figures["enough"] for each in points), f"of {seeds}")


def timings(exam: Exam, scratch: Path) -> Iterator[Result]:
    folder = _write_bare(exam, scratch / "timed")
    for start in ("first start", "next start"):
        began = time.perf_counter()
        with _serving(folder) as (call, cpu):
            call("question", {})
            seconds = time.perf_counter() - began
            yield Result(f"First draft, {exam.notes.height:,} notes", start, seconds, "s", f"{cpu():.1f} s of CPU")
    # Copies of the corpus's notes under new ids. Ranking costs as much as with new ones, though embedding does not.
    exam = _fully_marked(exam)
    notes = pl.concat([exam.notes] * -(-LARGE // exam.notes.height)).head(LARGE)
    large = _write_bare(replace(exam, notes=notes.with_columns(pn_num=pl.int_range(LARGE))), scratch / "large")
    keys = notes.select("note_key", copy=read_exam(large).notes["note_key"])
    labels = exam.labels.join(keys, on="note_key").with_columns(note_key="copy")
    with _serving(large) as (call, cpu):
        steps = zip(range(TIMED + 1), play(call, _truth(replace(exam, labels=labels))), strict=False)
        waits, busy = 1000 * np.diff([(time.perf_counter(), cpu()) for _ in steps], axis=0).T
    work = f"A decision and the next question, {LARGE:,} notes"
    yield Result(work, "median", float(np.median(waits)), "ms", f"{np.median(busy):.0f} ms of CPU")
    yield Result(work, "slowest", float(waits.max()), "ms", f"of {len(waits)}; at most {busy.max():.0f} ms of CPU")


@contextmanager
def _serving(folder: Path) -> Iterator[tuple[Call, Callable[[], float]]]:
    """The way to call the real command's server, and its CPU seconds so far."""
    command = [sys.executable, "-m", "notescore_pipeline", "review", str(folder), "--no-browser", "--who", "script"]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = urlsplit(next(line for line in server.stderr or () if line.startswith("http://")).strip())
            connection = http.client.HTTPConnection(address.netloc)

            def call(path: str, body: Json) -> Json:
                headers = {"X-Token": address.fragment, "Content-Type": "application/json"}
                connection.request("POST", f"/api/{path}", json.dumps(body), headers)
                response = connection.getresponse()
                assert response.status == 200, response.read()
                return json.load(response)

            yield call, lambda: sum(server.cpu_times()[:2])
        finally:
            server.kill()


def _truth(exam: Exam) -> Truth:
    return {(note, item): (found, spans) for note, item, found, spans in exam.labels[*PAIR, "found", "spans"].rows()}


def _fully_marked(exam: Exam) -> Exam:
    pairs = exam.notes.join(exam.rubric, on="case_num").select(PAIR)
    notes = exam.notes.join(
        pairs.join(exam.labels, on=PAIR, how="anti"), on="note_key", how="anti", maintain_order="left"
    )
    return replace(exam, notes=notes, labels=exam.labels.join(notes, on="note_key", how="semi"))


def _write_bare(exam: Exam, folder: Path) -> Path:
    folder.mkdir()
    exam.rubric["feature_num", "case_num", "feature_text", "points"].write_csv(folder / "features.csv")
    exam.notes["pn_num", "case_num", "pn_history"].write_csv(folder / "patient_notes.csv")
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sitting", description=__doc__.splitlines()[0])
    parser.add_argument("exam", type=Path, help="an exam with marks; its fully marked notes are the cohort")
    parser.add_argument("--seeds", type=int, default=10, help="how many sittings; 0 for only the timings")
    parser.add_argument("--shares", type=float, nargs="+", default=[4, 10, 20], metavar="PERCENT")
    parser.add_argument("--hasty", action="store_true", help="faculty never read a group's whole notes")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder for the exam, as seed 0 leaves it")
    parser.add_argument("--timings", action="store_true", help="also time the real command")
    arguments = parser.parse_args()
    corpus = read_exam(arguments.exam)
    exam = _fully_marked(corpus)
    with tempfile.TemporaryDirectory() as scratch:
        home = Home.open(_write_bare(exam, arguments.keep or Path(scratch, "exam")))
        if arguments.seeds:
            print(as_markdown(list(accuracy(exam, home, arguments.seeds, sorted(arguments.shares), arguments.hasty))))
        if arguments.timings:
            print(as_markdown(list(timings(corpus, Path(scratch)))))


if __name__ == "__main__":
    main()
