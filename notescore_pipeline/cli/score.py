"""`notescore score`"""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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
    model: Annotated[
        str | None,
        typer.Option(
            metavar="REF",
            help="An alias, a version or an exported folder. Default: champion; with --final, the one that scored DIR.",
        ),
    ] = None,
    no_reports: Annotated[bool, typer.Option("--no-reports", help="Leave out the workbook and the pages.")] = False,
    final: Annotated[bool, typer.Option("--final", help="Freeze the grades, model, rubric and decisions.")] = False,
    reason: Annotated[str | None, typer.Option(help="Why --final may go ahead despite its objections.")] = None,
    who: WhoOption = None,
    home: HomeOption = None,
) -> None:
    """Score notes, and write the grades, a workbook and a report for each student."""
    from notescore_core.exam.decisions import now
    from notescore_core.exam.home import Home
    from notescore_core.grades.marking import model_answers, notes_to_score
    from notescore_core.grades.scored import TITLE, Scored, read_record
    from notescore_core.grades.sign_off import SignOff
    from notescore_core.reports.publishing import check_destination, publish

    if reason is not None and not (final and reason.strip()):
        raise InputError("--reason goes with --final, and says why its objections may be overruled. Add --final.")
    sign_off = SignOff(person(who), reason) if final else None
    if out.resolve().is_relative_to((exam / "incoming").resolve()):
        raise InputError(f"Grades in {out} would be read as notes for the exam. Use another --out.")
    place = Home.at(exam, home)
    if final and home and not home.exists():
        raise InputError(f"There is no home {home}, so no decision would count. Correct --home, or leave it out.")
    earlier = Scored.find(out)
    own = place.read_exam(decided=False, scored=earlier.exam if earlier else None)
    cohort, test_pairs = notes_to_score(own, exam, notes)
    for warning in cohort.warnings:
        console.print(f"Warning: {warning}")
    pairs = cohort.notes.select("case_num").join(cohort.rubric.select("case_num"), on="case_num").height
    check_destination(out, place.log, pairs, not no_reports, sign_off)
    then = earlier.model if earlier else None
    used = _found_again(then, place) if final and then and not model else resolve_model(model or "champion", place)
    tracking = _tracked(place, used, final) if place.exists else nullcontext()
    with tracking as run, progress_bar("Scoring", cohort.notes.height) as advance:
        answers = model_answers(cohort, used, advance)
        run_id, title = run.id if run else None, f"{TITLE}: {place.exam_folder.name}"
        scored = Scored(cohort, answers, used, now(), used.trained_on(), test_pairs, not no_reports, run_id, title)
        written = publish(scored, place.log, out, sign_off)
        if run:
            run.log({"notes": cohort.notes.height, "items": pairs, "pending": written.pending})
    for remark in written.remarks:
        console.print(remark)
    if written.changes is not None:
        if then and not model and then.version != used.version:
            console.print(f"The champion did not score these grades. For the one that did, add --model {then.ref}")
        return _print_changes(written.changes, out)
    _print_summary(read_record(out), used, exam, out)
    if used.draft and not final:
        # The marking page offers the exam's own notes, and other notes may have the same ids.
        _print_draft_advice(used, own, place.log, exam)


def _found_again(model: "ModelUsed", home: "Home") -> "ModelUsed":
    """Its folder is gone if the home has moved."""
    return model if Path(model.folder).is_dir() else resolve_model(model.ref, home)


def resolve_model(ref: str, home: "Home") -> "ModelUsed":
    """Once, so that a promotion in the meantime can't put two models into one set of grades."""
    from notescore_core.grades.scored import ModelUsed
    from notescore_pipeline.registry.exports import resolve_folder

    if not (resolved := resolve_folder(ref)):
        if not home.exists:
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


def _print_summary(record: dict[str, Any], model: "ModelUsed", exam: Path, out: Path) -> None:
    console.print(f"Scored {record['notes']:,} notes with model {model.name} into {out}.")
    console.print(f"Decisions from the review page that count in them: {record['decisions']:,}.")
    if results := record["results"]:
        counts = ", ".join(f"{count:,} {result}" for result, count in results.items())
        console.print(f"Students: {counts}. The reasons are in {out / 'students.csv'}.")
    if "incomplete" in results:
        console.print(
            "If a student sits fewer cases than the rubric has, set cases_per_student under [grades] in exam.toml."
        )
    if final := record["final"]:
        if final["evidence"]["result"] == "pass":
            console.print(final["evidence"]["summary"])
        for objection in final["overruled"]:
            console.print(f"Overruled by --reason: {objection}")
        console.print(f"These grades are final. The model, rubric and decisions are kept in {out / 'final'}.")
    elif record["pending"]:
        console.print(f"{record['pending']:,} of {record['items']:,} items await review: notescore review {exam} {out}")


def _print_changes(changes: "pl.DataFrame", out: Path) -> None:
    from notescore_core.grades.final import CHANGES
    from notescore_core.reports.pages import amount

    console.print(f"The grades in {out} are final, and stay as they are. {changes.height:,} would change.")
    for row in changes.head(SHOWN_CHANGES).iter_rows(named=True):
        items = f" (items {row['features']})" if row["features"] else ""
        then, now = row["final_result"], row["result_now"]
        console.print(
            f"  note {row['pn_num']}, case {row['case_num']}: {amount(row['final_points'])} -> "
            f"{amount(row['points_now'])} points{items}{f', {then} -> {now}' * bool(then and now and then != now)}"
        )
    if changes.height:
        console.print(f"All are listed in {out / CHANGES}. To make them final, score with --final into another folder.")


def _print_draft_advice(model: "ModelUsed", own: "Exam", log: "Decisions", exam: Path) -> None:
    from notescore_core.exam.decisions import with_decisions
    from notescore_core.review.suggest import notes_to_mark

    console.print(f"DRAFT: model {model.name} has not been promoted, so every one of its answers needs review.")
    if keys := notes_to_mark(with_decisions(own, log.path), SUGGESTED_NOTES):
        ids = dict(own.notes.select("note_key", "pn_num").iter_rows())
        console.print(f"Marking these notes would teach it most: {', '.join(ids[key] for key in keys)}.")
        console.print(f"Mark them with: notescore review {exam}. Then: notescore run {exam}")
