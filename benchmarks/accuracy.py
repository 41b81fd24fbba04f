"""Accuracy on a marked corpus, through the commands that users run: `python -m benchmarks.accuracy DATA`."""

import tempfile
from operator import itemgetter
from pathlib import Path
from typing import Annotated

import polars as pl
import typer

from benchmarks import contrasts as wrong_statements
from benchmarks.command import notescore
from notescore_core.exam.exam import PAIR, Exam
from notescore_core.exam.home import Home
from notescore_core.exam.reader import read_exam
from notescore_core.exam.spans import format_location
from notescore_core.grades.scored import Scored
from notescore_core.metrics.bootstrap import gain_interval, interval
from notescore_core.metrics.counts import pair_counts, summarize
from notescore_core.metrics.keywords import keyword_predictions
from notescore_pipeline.defs.resources import fresh_plan
from notescore_pipeline.recipe_files import resolve_recipe
from notescore_pipeline.registry.versions import Registry

TEST_EVERY = 5


def split(exam: Exam, every: int) -> tuple[Exam, Exam]:
    """The other notes, and every nth one from the first."""
    chosen = pl.int_range(pl.len()) % every == 0
    others, nth = exam.notes.filter(~chosen), exam.notes.filter(chosen)
    first, second = (Exam(exam.rubric, n, exam.labels.join(n, on="note_key", how="semi")) for n in (others, nth))
    return first, second


def write_exam(exam: Exam, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    exam.rubric.select("feature_num", "case_num", "feature_text", "points").write_csv(folder / "features.csv")
    exam.notes.select("pn_num", "case_num", "pn_history").write_csv(folder / "patient_notes.csv")
    marks = exam.labels.join(exam.notes, on="note_key").join(exam.rubric, on="feature_key").sort(PAIR)
    locations = pl.Series([format_location(spans) or "[]" for spans in marks["spans"].to_list()], dtype=pl.String)
    marks.select("pn_num", "feature_num", location=locations).write_csv(folder / "train.csv")
    return folder


def figures(answers: pl.DataFrame, training: Exam, test: Exam) -> dict[str, str]:
    counts = pair_counts(answers, test.labels).join(answers, on=PAIR)
    summary, errors = summarize(counts), counts.filter(pl.col("gold") != pl.col("predicted"))
    keywords = pair_counts(keyword_predictions(test.notes, test.rubric, training), test.labels)
    return {
        "Character F1": "{:.3f} ({:.3f} to {:.3f})".format(summary["char_f1"], *interval(counts) or (0, 1)),
        "Kappa": f"{summary['kappa']:.3f}",
        "Wrong decisions": f"{errors.height} of {counts.height:,}",
        "Of those, points given": str(errors["predicted"].sum()),
        "Items flagged": _share(counts["needs_review"]),
        "Errors flagged": _share(errors["needs_review"]),
        "Keyword matcher's F1": f"{summarize(keywords)['char_f1']:.3f}",
    }


def difference(answers: pl.DataFrame, baseline: pl.DataFrame, test: Exam) -> str:
    after, before = (pair_counts(each, test.labels) for each in (answers, baseline))
    (f1, kappa), (old_f1, old_kappa) = (itemgetter("char_f1", "kappa")(summarize(each)) for each in (after, before))
    low, high = gain_interval(after, before) or (-1, 1)
    return f"F1 {f1:.3f}, {f1 - old_f1:+.3f} ({low:+.3f} to {high:+.3f}); kappa {kappa:.3f}, {kappa - old_kappa:+.3f}"


def run_and_score(folder: Path, notes: Path, changes: list[str]) -> Scored:
    """By the version that this run releases, whatever the gate makes of it."""
    home, out = folder / "notescore", Path(tempfile.mkdtemp(dir=notes.parent), "scores")
    cost = notescore("run", folder, "--home", home, "--recipe", "small", *(f"--set={each}" for each in changes))
    print(f"run: {cost.seconds / 60:.1f} min, {cost.mebibytes:,.0f} MiB at its peak")
    plan = fresh_plan(Home.open(folder, home))
    version = Registry(plan.home).version_of(plan.release_model.key)
    notescore("score", folder, notes, "--home", home, "--model", version, "--out", out, "--no-reports")
    return Scored.load(out)


def _share(flags: pl.Series) -> str:
    return f"{int(flags.sum()) / max(len(flags), 1):.1%}"


def main(
    data: Annotated[Path, typer.Argument(help="The corpus, as an exam folder. Every fifth note is for testing.")],
    marked_every: Annotated[int, typer.Option(help="Keep the marks of every nth training note only.")] = 1,
    changes: Annotated[list[str] | None, typer.Option("--set", help="KEY=VALUE in the `small` recipe.")] = None,
    then: Annotated[
        list[str] | None, typer.Option(help="KEY=VALUE for one more run, to compare with the last.")
    ] = None,
    contrasts: Annotated[Path | None, typer.Option(help="A CSV file of feature_num, kind and sentence.")] = None,
    screen: Annotated[bool, typer.Option(help="Train one fold and print its figures. No test note is read.")] = False,
    cache: Annotated[Path | None, typer.Option(help="Keep the home here, so that no stage is made twice.")] = None,
) -> None:
    training, test = split(read_exam(data), TEST_EVERY)
    training = Exam(training.rubric, training.notes, split(training, marked_every)[1].labels)
    with tempfile.TemporaryDirectory() as scratch:
        folder = write_exam(training, cache or Path(scratch, "exam"))
        if screen:
            from notescore_pipeline.runner import driver

            plan = driver.screen(Home.open(folder, folder / "notescore"), resolve_recipe(None, "small", changes or ()))
            return print(plan.fold_models[0].summary)
        notes = write_exam(test, Path(scratch, "test")) / "patient_notes.csv"
        scored = run_and_score(folder, notes, changes or [])
        for name, figure in figures(scored.answers, training, test).items():
            print(f"{name}: {figure}", flush=True)
        before, changed = scored, list(changes or ())
        for change in then or ():
            changed.append(change)
            after = run_and_score(folder, notes, changed)
            print(f"Then {change}: {difference(after.answers, before.answers, test)}", flush=True)
            before = after
        if contrasts:
            wrong_statements.report(Path(scored.model.folder), test, pl.read_csv(contrasts, infer_schema=False))


if __name__ == "__main__":
    typer.run(main)
