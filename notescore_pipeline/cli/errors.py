"""`notescore errors`"""

from pathlib import Path
from typing import Annotated

import typer

from notescore_core.errors import InputError
from notescore_pipeline.cli.options import ExamArgument, HomeOption
from notescore_pipeline.cli.score import embedding_bar
from notescore_pipeline.cli.tables import standard_output

SHOWN = 10  # without --out


def errors(
    exam: ExamArgument,
    model: Annotated[
        str | None, typer.Argument(metavar="[MODEL]", help="A version or an experiment. Default: the newest.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Write all of them, with their notes.")] = None,
    home: HomeOption = None,
) -> None:
    """List where cross-validated answers differ from the marks, the likeliest wrong marks first."""
    from notescore_core.exam.home import Home
    from notescore_core.reports.error_table import KINDS, write_error_table
    from notescore_pipeline import analysis

    if out and (out.suffix.lower() != ".csv" or out.is_dir()):
        raise InputError(f"--out {out} is not a CSV file. Give a name such as errors.csv.")
    place = Home.at(exam, home)
    side = analysis.out_of_fold(place, model)
    with embedding_bar() as progress:
        table = analysis.errors_of(place, side, progress)
    if out:
        write_error_table(table, out)

    say = standard_output().print
    counts = ", ".join(f"{table.filter(kind=kind).height:,} {meaning}" for kind, meaning in KINDS.items())
    say(f"Out of fold, {side.title} differs from {table.height:,} marks: {counts}.", soft_wrap=True)
    for row in [] if out else table.head(SHOWN).to_dicts():
        say("\nNote {pn_num}, case {case_num}, item {feature_num}: {feature_text}".format(**row), soft_wrap=True)
        say(f"  Marked: {_answer(row['mark_found'], row['mark_evidence'])}", soft_wrap=True)
        say(f"  Model:  {_answer(row['model_found'], row['model_evidence'])}", soft_wrap=True)
    say(f"They are in {out}." if out else "\nWrite all of them with --out errors.csv.", soft_wrap=True)
    say(
        f"Correct marks with `notescore review EXAM --recheck 60 --model {side.name}`, not in the marks file: "
        "correcting only those that a model disputes would flatter its cross-validation.",
        soft_wrap=True,
    )


def _answer(found: bool, words: str) -> str:
    return f"“{' '.join(words.split())}”" if words else "found" if found else "not found"
