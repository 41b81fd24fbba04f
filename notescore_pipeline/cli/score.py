"""`notescore score`"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from notescore_core.errors import InputError, NoEncoderError
from notescore_pipeline.cli.options import ExamArgument, HomeOption
from notescore_pipeline.cli.people import WhoOption, person
from notescore_pipeline.console import console, progress_bar, warn

if TYPE_CHECKING:
    import polars as pl

    from notescore_core.exam.exam import Exam
    from notescore_core.exam.home import Home
    from notescore_core.grades.scored import ModelUsed, Scored
    from notescore_pipeline.registry.tracking import Run

SHOWN_CHANGES = 50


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
            help="An alias, a version, an exported folder, or live for none. Default: champion, if there is a model; "
            "with --final, the one that scored DIR.",
        ),
    ] = None,
    no_reports: Annotated[bool, typer.Option("--no-reports", help="Leave out the workbook and the pages.")] = False,
    final: Annotated[bool, typer.Option("--final", help="Freeze the grades, model, rubric and decisions.")] = False,
    reason: Annotated[str | None, typer.Option(help="Why --final may go ahead despite its objections.")] = None,
    who: WhoOption = None,
    home: HomeOption = None,
) -> None:
    """Score notes, and write the grades, a workbook and a report for each student."""
    from notescore_core.exam.home import Home
    from notescore_core.grades.marking import notes_to_score
    from notescore_core.grades.scored import LIVE, TITLE, Scored, read_record
    from notescore_core.grades.sign_off import SignOff
    from notescore_core.reports.publishing import check_destination, is_final, publish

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
        warn(warning)
    pairs = cohort.notes.select("case_num").join(cohort.rubric.select("case_num"), on="case_num").height
    check_destination(out, place.log, pairs, not no_reports, sign_off)
    then = earlier.model if earlier else None
    used = _found_again(then, place) if final and then and not model else chosen_model(model, place)
    as_reviewed = bool(earlier and not earlier.standing and used.ref == earlier.model.ref and (final or is_final(out)))
    with _tracked(place, used, final) if place.exists and used != LIVE else nullcontext() as run:
        scored = replace(
            _scored(cohort, own if notes else None, used, place, as_reviewed),
            test_pairs=test_pairs,
            reports=not no_reports,
            mlflow_run=run.id if run else None,
            title=f"{TITLE}: {place.exam_folder.name}",
        )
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
        console.print(f"DRAFT: model {used.name} has not been promoted, so its answers need review.")


def _scored(cohort: "Exam", own: "Exam | None", model: "ModelUsed", home: "Home", as_reviewed: bool) -> "Scored":
    """By the model alone, unless it lacks items or marks. `own` is the exam, if the notes are not its own.

    Grades that were reviewed as a model's alone are made final, and compared with final ones, as its alone.
    """
    from notescore_core.exam.decisions import now, with_decisions
    from notescore_core.grades.marking import live_grader, live_grader_adds, live_scored, model_answers, with_teachers
    from notescore_core.grades.scored import LIVE, Scored

    taught, answers, alone = with_decisions(cohort, home.decisions_file), None, None
    if own:
        taught = with_teachers(taught, with_decisions(own, home.decisions_file))
    if model != LIVE:
        with progress_bar("Scoring", cohort.notes.height) as advance:
            answers = model_answers(cohort, model, advance)
        _warn_of_drift(cohort, model, answers)
        needed = cohort.rubric.join(cohort.notes, on="case_num", how="semi")
        if unknown := needed.join(answers, on="feature_key", how="anti").height:
            console.print(
                f"Items that are new or reworded since the model was trained go to the live grader: {unknown}."
            )
        else:
            alone = Scored(cohort, answers, model, now(), model.trained_on())
            if as_reviewed or not live_grader_adds(taught, model, home.log):
                return alone
    try:
        with embedding_bar() as progress:
            grader = live_grader(taught, None if own else home, model, answers, progress)
    except NoEncoderError as error:
        if not alone:
            raise
        warn(f"the model scores alone, and learns nothing from the newer marks. {error}")
        return alone
    return live_scored(grader, cohort, model)


def _warn_of_drift(cohort: "Exam", model: "ModelUsed", answers: "pl.DataFrame") -> None:
    """Blank notes say nothing of the model, and those that it trained on would hide a change in the others."""
    import polars as pl

    from notescore_core.scoring.drift import ADVICE, drift, measured_in

    if (measured := measured_in(Path(model.folder))) is None:
        return
    notes = cohort.notes.filter(pl.col("pn_history").str.contains(r"\S"))
    if (seen := model.trained_on()) is not None:
        notes = notes.join(seen, on="note_key", how="anti")
    if findings := drift(measured, [answers.join(notes, on="note_key", how="semi")], cohort.rubric):
        warning = f"drift. These notes are unlike those that model {model.name} was measured on."
        warn("\n  ".join([warning, *findings, ADVICE]))


@contextmanager
def embedding_bar() -> Iterator[Callable[[int, int], None]]:
    with progress_bar("Reading the notes' phrases", 1) as advance:
        shown = 0.0

        def show(done: int, total: int) -> None:
            nonlocal shown
            advance(done / total - shown)
            shown = done / total

        yield show


def chosen_model(ref: str | None, home: "Home") -> "ModelUsed":
    """The one named, else the champion, else the newest draft, else none but the live grader."""
    from notescore_core.grades.scored import LIVE

    if ref == LIVE.ref or not (ref or _has_versions(home)):
        return LIVE
    return resolve_model(ref or "champion", home)


def _has_versions(home: "Home") -> bool:
    if not (home.exists and (home.root / "mlflow").is_dir()):  # MLflow takes seconds to import
        return False
    from notescore_pipeline.registry.versions import Registry

    return bool(Registry(home).versions())


def _found_again(model: "ModelUsed", home: "Home") -> "ModelUsed":
    """Its folder is gone if the home has moved."""
    return model if model.folder and Path(model.folder).is_dir() else chosen_model(model.ref, home)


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
    graders = [f"model {model.name}"] * bool(model.folder) + ["the live grader"] * bool(record["standing"])
    console.print(f"Scored {record['notes']:,} notes with {' and '.join(graders)} into {out}.")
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
    elif record["pending"] and not model.folder and not record["standing"]["enough"]:
        console.print(
            f"{record['pending']:,} of {record['items']:,} items are in doubt. Go on with: notescore review {exam}"
        )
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
