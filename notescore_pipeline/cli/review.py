"""`notescore review`"""

import signal
import threading
import webbrowser
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from notescore_core.errors import InputError, NoEncoderError
from notescore_pipeline.cli.options import ExamArgument, HomeOption
from notescore_pipeline.cli.people import WhoOption, person
from notescore_pipeline.cli.score import chosen_model, embedding_bar
from notescore_pipeline.console import console, progress_bar, warn

if TYPE_CHECKING:
    from notescore_core.exam.exam import Exam
    from notescore_core.exam.home import Home
    from notescore_core.grades.scored import Scored
    from notescore_core.review.queues import Queue
    from notescore_core.scoring.live.grader import LiveGrader
    from notescore_core.scoring.live.stopping import Standing


def review(
    exam: ExamArgument,
    scores: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="A folder that score wrote. Without it, grade live.")
    ] = None,
    blind: Annotated[bool, typer.Option("--blind", help="Mark whole notes, with no drafts.")] = False,
    audit: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Mark N random notes blind, to measure the model.")
    ] = None,
    double: Annotated[bool, typer.Option("--double", help="With --audit: two raters mark each note apart.")] = False,
    settle: Annotated[bool, typer.Option("--settle", help="Decide the items on which raters disagree.")] = False,
    recheck: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Look again at the N marks that are likeliest to be wrong.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --recheck: a version or experiment. Default: the newest.")
    ] = None,
    who: WhoOption = None,
    raters: Annotated[
        list[str] | None, typer.Option("--rater", metavar="NAME", help="Once for each rater, who gets a link.")
    ] = None,
    deal: Annotated[Literal["case", "item"], typer.Option(help="How work is shared out among raters.")] = "case",
    url: Annotated[str | None, typer.Option(help="The address of an HTTPS proxy in front of --port.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1. 0 is any free one.")] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the page's address.")] = False,
    home: HomeOption = None,
) -> None:
    """In the browser, grade an exam from live drafts, or check the scores in DIR."""
    from notescore_core.exam.home import Home
    from notescore_core.grades.scored import Scored
    from notescore_core.reports.output import OutputFolder
    from notescore_core.review.links import lasting_tokens, new_token, public_address
    from notescore_core.review.refresher import Refresher
    from notescore_core.review.server import create_app, serve
    from notescore_core.review.sitting import Sitting

    def ready(own_address: str) -> None:
        waiting = "have drafts" if sitting.questions else "are waiting"
        console.print(f"{sitting.waiting:,} items {waiting}. Press Ctrl+C to finish.")
        for name, token in tokens.items():
            link = f"{proxy or own_address}#{token}"
            console.print(f"{name} ({sitting.desks[name].waiting:,} items): {link}" if raters else link)
        if not (no_browser or raters):
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()

    names = [name.strip() for name in raters or [person(who)]]
    for wrong, remedy in (
        (double and not audit, "--double needs a sample to mark. Give its size with --audit N."),
        (settle and audit, "--settle and --audit are two tasks. Give one of them."),
        (blind and (scores or audit or settle), "--blind is a task of its own. Leave out DIR, --audit and --settle."),
        (
            recheck and (scores or audit or settle or blind),
            "--recheck is a task of its own. Leave out DIR, --audit, --blind and --settle.",
        ),
        (model and not recheck, "--model names whose doubts to recheck. Add --recheck N."),
        (raters and who, "--who names a lone rater, and --rater each of several. Give one of them."),
        (not all(names) or len(set(names)) < len(names), "Give each --rater a name of their own."),
        (url and not port, "--url needs the --port that the proxy passes requests to."),
    ):
        if wrong:
            raise InputError(remedy)
    proxy = public_address(url) if url else None
    place = Home.open(exam, home)
    own = _read(place, scores)

    def queue() -> "Queue":
        if recheck:
            return _recheck_queue(place, own, model, recheck)
        with OutputFolder(scores).locked() if scores else nullcontext():
            return _queue(place, own, Scored.load(scores) if scores else None, blind, audit, double, settle)

    files = Refresher(place.log, scores, console.print) if scores else None
    sitting = Sitting(queue, place.log, names, deal, files.scoring if files else lambda: None)
    tokens = lasting_tokens(place.root / "links.json", names) if raters else {names[0]: new_token()}
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the files are written on that way out too
    with files or nullcontext():
        serve(create_app(sitting, tokens, lambda: files.state if files else None, proxy), port, ready)
        sitting.catch_up()
        place.memory.remember_log()
        left = _figures(sitting.questions.standing) if sitting.questions else f"{sitting.waiting:,} items still wait."
        console.print(f"Every decision is saved. {left}")
    _print_raters(place, sitting.queue.exam, scores, agreement=double or settle)
    if files and files.state == "frozen":
        console.print(f"The grades in {scores} are final, and stay as they are. changes.csv lists what would change.")
    elif files:
        console.print(f"The files in {scores} are up to date.")
    elif recheck:
        console.print("Your decisions train the next run. Cross-validation keeps to the marks as they were first made.")
    else:
        console.print(f"Write the grades with: notescore score {exam} --out DIR. The marks also train the next run.")


def _read(home: "Home", scores: Path | None) -> "Exam":
    from notescore_core.grades.scored import Scored

    scored = Scored.load(scores) if scores else None
    own = home.read_exam(decided=False, scored=scored.exam if scored else None)
    warnings = list(own.warnings)
    if scored and scores:
        scored.check_belongs_to(own, scores)
        warnings += scored.differences_from(own)
    for warning in warnings:
        warn(warning)
    return own


def _queue(
    home: "Home", own: "Exam", scored: "Scored | None", blind: bool, audit: int | None, double: bool, settle: bool
) -> "Queue":
    from notescore_core.review.queues import audit_queue, live_queue, marking_queue, review_queue, settling_queue

    if settle:
        return settling_queue(scored.exam if scored else own, home.log)
    if blind:
        return marking_queue(own, home.log)
    if not audit:
        return review_queue(scored, home.log) if scored else live_queue(own, _grader(home, own))
    if scored:
        return audit_queue(scored.exam, scored.trained_on, audit, scored.model.name, double)
    if double:  # raters can be compared before there is a model
        return audit_queue(own, None, audit, None, double)
    model = chosen_model(None, home)
    return audit_queue(own, model.trained_on(), audit, model.name)


def _recheck_queue(home: "Home", own: "Exam", model: str | None, count: int) -> "Queue":
    from notescore_core.exam.decisions import with_decisions
    from notescore_core.review.queues import recheck_queue
    from notescore_core.scoring.suspects import suspect_marks
    from notescore_pipeline.analysis import out_of_fold

    side = out_of_fold(home, model)
    with embedding_bar() as progress:
        suspects = suspect_marks(with_decisions(own, home.decisions_file), side.predictions, home, warn, progress)
    return recheck_queue(own, suspects.head(count), side.predictions, side.name)


def _grader(home: "Home", own: "Exam") -> "LiveGrader":
    from notescore_core.grades.marking import live_grader, model_answers
    from notescore_core.grades.scored import LIVE

    model, answers = chosen_model(None, home), None
    if model != LIVE:
        with progress_bar("Scoring", own.notes.height) as advance:
            answers = model_answers(own, model, advance)
    try:
        with embedding_bar() as progress:
            return live_grader(own, home, model, answers, progress)
    except NoEncoderError as error:
        raise InputError(f"{error} Or mark whole notes without drafts: add --blind.") from error


def _figures(standing: "Standing") -> str:
    decided = f"{standing.marked:,} of {standing.pairs:,} items are decided"
    if not standing.checked:
        return f"{decided}, and agreement is not measured yet."
    return (
        f"{decided}. Agreement is {standing.agreement:.1%} ({standing.low:.1%} to {standing.high:.1%}), with about "
        f"{standing.errors:,.0f} errors left. That is {'' if standing.enough else 'not yet '}good enough to stop."
    )


def _print_raters(home: "Home", exam: "Exam", scores: Path | None, agreement: bool) -> None:
    from notescore_core.grades.scored import Scored
    from notescore_core.metrics.raters import between_raters, in_words

    if agreement:
        scored = Scored.load(scores) if scores else None
        model = (scored.unaided, scored.trained_on) if scored else (None, None)
        if figures := between_raters(exam, home.log, *model):
            console.print(in_words(figures))
    if disputed := home.log.disputed(exam).height:
        console.print(f"Raters disagree on {disputed:,} items. Settle them with --settle.")
