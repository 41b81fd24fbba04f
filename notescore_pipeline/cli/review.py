"""`notescore review`"""

import signal
import threading
import webbrowser
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from notescore_pipeline.cli.options import ExamArgument, HomeOption
from notescore_pipeline.cli.people import WhoOption, person
from notescore_pipeline.cli.score import resolve_model
from notescore_pipeline.console import console

if TYPE_CHECKING:
    from notescore_core.exam.decisions import Decisions
    from notescore_core.exam.home import Home
    from notescore_core.review.queues import Queue


def review(
    exam: ExamArgument,
    scores: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="A folder that score wrote. Without it, mark notes.")
    ] = None,
    audit: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Mark N random notes blind, to measure the model.")
    ] = None,
    who: WhoOption = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1. 0 is any free one.")] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the page's address.")] = False,
    home: HomeOption = None,
) -> None:
    """In the browser, check the scores in DIR or, without it, mark notes."""
    from notescore_core.exam.decisions import Decisions
    from notescore_core.exam.home import Home
    from notescore_core.review.desk import Desk
    from notescore_core.review.refresher import Refresher
    from notescore_core.review.server import serve

    def ready(address: str) -> None:
        console.print(f"{desk.progress()['waiting']:,} items are waiting. Press Ctrl+C to finish.\n{address}")
        if not no_browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    place = Home.open(exam, home)
    log = Decisions(place.decisions_file)
    desk = Desk(_queue(place, log, scores, audit), log, person(who))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the files are written on that way out too
    with ExitStack() as stack:
        refresher = stack.enter_context(Refresher(log, scores, console.print)) if scores else None
        serve(desk, port, lambda: refresher.state if refresher else None, ready)
        console.print(f"Every decision is saved. {desk.progress()['waiting']:,} items are still waiting.")
    if refresher and refresher.state == "frozen":
        console.print(f"The grades in {scores} are final, and stay as they are. changes.csv lists what would change.")
    elif refresher:
        console.print(f"The files in {scores} are up to date.")
    else:
        console.print(f"The marks count in the next notescore score, and train the next notescore run {exam}")


def _queue(home: "Home", log: "Decisions", scores: Path | None, audit: int | None) -> "Queue":
    from notescore_core.grades.scored import Scored
    from notescore_core.review.queues import audit_queue, marking_queue, review_queue

    exam = home.read_exam(decided=False)
    for warning in exam.warnings:
        console.print(f"Warning: {warning}")
    if scores is None:
        if audit is None:
            return marking_queue(exam, log)
        model = resolve_model("champion", home)
        return audit_queue(exam, model.trained_on(), audit, model.name)
    scored = Scored.load(scores)
    scored.check_belongs_to(exam, scores)
    for remark in scored.differences_from(exam):
        console.print(f"Warning: {remark}")
    return audit_queue(scored.exam, scored.trained_on, audit, scored.model.name) if audit else review_queue(scored, log)
