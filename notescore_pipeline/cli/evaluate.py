"""`notescore evaluate`"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Column, Table

from notescore_pipeline.cli.options import ExamArgument, HomeOption
from notescore_pipeline.console import console

HEADLINE = {
    "char_f1": "Character F1",
    "char_precision": "Character precision",
    "char_recall": "Character recall",
    "found_f1": "Found F1",
    "kappa": "Kappa",
}
TOTALS = {"weighted_kappa": "Weighted kappa", "correlation": "Correlation", "mean_difference": "Mean difference"}
CELLS = {"both": "Both", "faculty_only": "Faculty", "model_only": "Model", "neither": "Neither"}


def evaluate(
    exam: ExamArgument,
    predictions: Annotated[
        Path, typer.Argument(metavar="PREDICTIONS", help="Any system's id,location file, or a folder that score wrote.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    home: HomeOption = None,
) -> None:
    """Compare predictions with the faculty's marks."""
    from notescore_core.exam.home import Home
    from notescore_core.reports.assessment import assess

    place = Home.at(exam, home)
    marked = place.read_exam(decided=False)
    report = assess(marked, predictions, place.decisions_file)
    if as_json:
        typer.echo(json.dumps(report, indent=2))
    else:
        _print_report(report)
    for warning in (*marked.warnings, *report["warnings"]):
        console.print(f"Warning: {warning}")
    if place.exists:
        from notescore_pipeline.registry.tracking import Tracker

        params = {name: report[name] for name in ("answers", "model", "held_out")}
        with Tracker(place).run("evaluate", params=params) as run:
            run.log({name: report[name] for name in (*HEADLINE, "notes", "pairs", "coverage")})


def _print_report(report: dict[str, Any]) -> None:
    from notescore_core.metrics.raters import in_words
    from notescore_core.reports.pages import figure

    out = Console(markup=False, emoji=False, highlight=False)
    out.print(_basis(report), end="\n\n", soft_wrap=True)
    out.print(_table("", ["Figure", "Value"], [[title, figure(report[name])] for name, title in HEADLINE.items()]))
    if report["verdict"]:
        out.print(f"\n{report['verdict']['summary']}", soft_wrap=True)
    if report["raters"]:
        out.print(f"\n{in_words(report['raters'])}", soft_wrap=True)
    if not (agreement := report["agreement"]):
        return
    out.print(f"\nKappa over all items: {_estimate(agreement['kappa'])}. Intervals are 95%.", soft_wrap=True)
    totals = [
        [row.get("case_num", "All"), str(row["notes"]), *(_estimate(row[name]) for name in TOTALS)]
        for row in (*agreement["cases"], agreement["totals"])
    ]
    title = "Totals of fully marked notes (difference: model minus faculty, in points)"
    out.print(_table(title, ["Case", "Notes", *TOTALS.values()], totals))
    items = [
        [f"{row['feature_num']} {row['feature_text']}", *(str(row[name]) for name in CELLS), _estimate(row["kappa"])]
        for row in agreement["items"]
    ]
    out.print(_table("Items, and who found them", ["Item", *CELLS.values(), "Kappa"], items))


def _basis(report: dict[str, Any]) -> str:
    size = f"{report['pairs']:,} items in {report['notes']:,} notes"
    if report["answers"] == "file":
        return f"The file as it is, against the exam's marks: {size}. What its system trained on is not known."
    basis = f"The answers of model {report['model']} before any override, against the faculty's own marks: {size}"
    if report["held_out"]:
        return f"{basis} that it did not train on ({report['coverage']['trained_on_notes']:,} others are left out)."
    return f"{basis} that it {'may have' if report['held_out'] is None else 'has'} trained on."


def _estimate(estimate: dict[str, float | None]) -> str:
    from notescore_core.reports.pages import figure

    value, low, high = (figure(estimate[name], 2) for name in ("value", "low", "high"))
    return value if estimate["low"] is None else f"{value} ({low} to {high})"


def _table(title: str, headers: list[str], rows: list[list[str]]) -> Table:
    first, *others = headers
    columns = Column(first, overflow="fold"), *(Column(header, justify="right", no_wrap=True) for header in others)
    table = Table(
        *columns, title=title and f"\n{title}", title_justify="left", box=None, pad_edge=False, collapse_padding=True
    )
    for row in rows:
        table.add_row(*row)
    return table
