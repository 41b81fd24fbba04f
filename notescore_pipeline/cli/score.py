"""`notescore score`"""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from notescore_core.errors import InputError
from notescore_pipeline.cli.options import ExamArgument, HomeOption
from notescore_pipeline.cli.people import WhoOption, person
from notescore_pipeline.console import console, progress_bar

if TYPE_CHECKING:
    import polars as pl

    from notescore_core.exam.decisions import Decisions
    from notescore_core.exam.exam import Exam
    from notescore_core.exam.home import Home
    from notescore_core.grades.scored import ModelUsed
    from notescore_pipeline.registry.tracking import Run

SHOWN_CHANGES = 50
SUGGESTED_NOTES = 10


def score(
    exam: ExamArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write the grades into.")],
    notes: Annotated[
        Path | None, typer.Argument(metavar="[NOTES]", help="A table or a folder of notes. Default: the exam's own.")
    ] = None,
    model: Annotated[str, typer.Option(metavar="REF", help="An alias, a version or an exported folder.")] = "champion",
    no_reports: Annotated[bool, typer.Option("--no-reports", help="Leave out the workbook and the pages.")] = False,
    final: Annotated[bool, typer.Option("--final", help="Freeze the grades, model, rubric and decisions.")] = False,
    reason: Annotated[str | None, typer.Option(help="Why --final may go ahead while reviews are pending.")] = None,
    who: WhoOption = None,
    home: HomeOption = None,
) -> None:
    """Score notes, and write the grades, a workbook and a report for each student."""
    from notescore_core.exam.decisions import Decisions, now
    from notescore_core.exam.home import Home
    from notescore_core.exam.reader import read_exam
    from notescore_core.grades.marking import model_answers, notes_to_score
    from notescore_core.grades.scored import Scored
    from notescore_core.reports.publishing import SignOff, check_destination, publish

    if reason is not None and not (final and reason.strip()):
        raise InputError(
            "--reason goes with --final, and says why pending reviews need not wait. Give both or neither."
        )
    sign_off = SignOff(person(who), reason) if final else None
    if out.resolve().is_relative_to((exam / "incoming").resolve()):
        raise InputError(f"Grades in {out} would be read as notes for the exam. Use another --out.")
    place = Home.find(exam, home)
    cohort, test_pairs = notes_to_score(exam, notes)
    for warning in cohort.warnings:
        console.print(f"Warning: {warning}")
    pairs = cohort.notes.select("case_num").join(cohort.rubric.select("case_num"), on="case_num").height
    check_destination(out, pairs, not no_reports, sign_off)
    used, log = resolve_model(model, place), Decisions(place.decisions_file if place else None)
    tracking = nullcontext() if place is None else _tracked(place, used, final)
    with tracking as run, progress_bar("Scoring", cohort.notes.height) as advance:
        answers = model_answers(cohort, used, advance)
        run_id = run.id if run else None
        scored = Scored(cohort, answers, used, now(), used.trained_on(), test_pairs, not no_reports, run_id)
        written = publish(scored, log, out, sign_off)
        if run:
            run.log({"notes": cohort.notes.height, "items": pairs, "pending": written.pending})
    for remark in written.remarks:
        console.print(remark)
    if written.changes is not None:
        return _print_changes(written.changes, out)
    console.print(f"Scored {cohort.notes.height:,} notes with model {used.name} into {out}.")
    if final:
        console.print(f"These grades are final. The model, rubric and decisions are kept in {out / 'final'}.")
    elif written.pending:
        console.print(f"{written.pending:,} of {pairs:,} items await review: notescore review {exam} {out}")
    if used.draft and not final:
        # The marking page offers the exam's own notes, and other notes may have the same ids.
        _print_draft_advice(used, read_exam(exam) if notes else cohort, log, exam)


def resolve_model(ref: str, home: "Home | None") -> "ModelUsed":
    """Once, so that a promotion in the meantime can't put two models into one set of grades."""
    from notescore_core.grades.scored import ModelUsed
    from notescore_pipeline.registry.exports import resolve_folder

    if not (resolved := resolve_folder(ref)):
        if home is None:
            raise InputError(
                f"There is no model {ref!r}, for this exam has none yet. Train one with notescore run, name the home "
                "that has one with --home, or give --model a folder that notescore export wrote."
            )
        from notescore_pipeline.registry.versions import Registry

        resolved = Registry(home).resolve(ref)
    return ModelUsed(resolved.version, str(resolved.folder.resolve()), resolved.draft)


def _tracked(home: "Home", model: "ModelUsed", final: bool) -> "AbstractContextManager[Run]":
    from notescore_pipeline.registry.tracking import Tracker

    return Tracker(home).run("score", params={"model_version": model.name, "draft": model.draft, "final": final})


def _print_changes(changes: "pl.DataFrame", out: Path) -> None:
    from notescore_core.grades.final import CHANGES
    from notescore_core.reports.pages import amount

    console.print(f"The grades in {out} are final, and stay as they are. {changes.height:,} would change.")
    for row in changes.head(SHOWN_CHANGES).iter_rows(named=True):
        console.print(
            f"  note {row['pn_num']}, case {row['case_num']}: {amount(row['final_points'])} -> "
            f"{amount(row['points_now'])} points (items {row['features']})"
        )
    if changes.height:
        console.print(f"All are listed in {out / CHANGES}. To release them, score with --final into another folder.")


def _print_draft_advice(model: "ModelUsed", own: "Exam", log: "Decisions", exam: Path) -> None:
    from notescore_core.exam.decisions import with_decisions
    from notescore_core.review.suggest import notes_to_mark

    console.print(f"DRAFT: model {model.name} has not been promoted, so every one of its answers needs review.")
    if keys := notes_to_mark(with_decisions(own, log.path), SUGGESTED_NOTES):
        ids = dict(own.notes.select("note_key", "pn_num").iter_rows())
        console.print(f"Marking these notes would teach it most: {', '.join(ids[key] for key in keys)}.")
        console.print(f"Mark them with: notescore review {exam}. Then: notescore run {exam}")
