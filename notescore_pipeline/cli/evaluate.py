"""`notescore evaluate`"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Table

from notescore_core.errors import InputError
from notescore_pipeline.cli.options import ExamArgument, HomeOption, JsonOption
from notescore_pipeline.cli.tables import standard_output, table
from notescore_pipeline.console import warn

HEADLINE = {
    "char_f1": "Character F1",
    "char_precision": "Character precision",
    "char_recall": "Character recall",
    "found_f1": "Found F1",
    "kappa": "Kappa",
}
TOTALS = {"weighted_kappa": "Weighted kappa", "correlation": "Correlation", "mean_difference": "Mean difference"}
CELLS = {"both": "Both", "faculty_only": "Faculty", "model_only": "Model", "neither": "Neither"}
AGREEMENT = {
    "kappa": "Item kappa",
    "weighted_kappa": "QWK",
    "correlation": "r",
    "exact": "Exact",
    "adjacent": "Adjacent",
}
BIAS = {"mean_difference": "Points", "smd": "SMD", "dsm": "DSM"}
SMALL_SHOWN = 10  # groups that are too small for figures
MODEL_NAME = re.compile(r"e?[0-9]+|champion")


def evaluate(
    exam: ExamArgument,
    predictions: Annotated[
        Path,
        typer.Argument(
            metavar="PREDICTIONS",
            help="Any system's id,location file, a folder that score wrote, or a version or experiment.",
        ),
    ],
    by: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Report by this column's subgroups. May be repeated.")
    ] = None,
    roster: Annotated[Path | None, typer.Option(metavar="FILE", help="A class list that has that column.")] = None,
    as_json: JsonOption = False,
    home: HomeOption = None,
) -> None:
    """Compare predictions with the faculty's marks."""
    from notescore_core.exam.home import Home
    from notescore_core.reports.assessment import assess, assess_out_of_fold
    from notescore_core.reports.fairness import Grouping

    if roster and not by:
        raise InputError("--roster gives columns to report by. Name one with --by COLUMN.")
    place, grouping = Home.at(exam, home), Grouping(by or (), roster)
    marked = place.read_exam(decided=False)
    if MODEL_NAME.fullmatch(str(predictions)) and not predictions.exists():
        from notescore_pipeline.analysis import out_of_fold

        side = out_of_fold(place, str(predictions))
        report = assess_out_of_fold(marked, side.predictions, side.title, place.decisions_file, grouping)
    else:
        report = assess(marked, predictions, place.decisions_file, grouping)
    if as_json:
        typer.echo(json.dumps(report, indent=2))
    else:
        _print_report(report)
    for warning in (*marked.warnings, *report["warnings"]):
        warn(warning)
    if place.exists:
        from notescore_pipeline.registry.tracking import Tracker

        params = {name: report[name] for name in ("answers", "model", "held_out")}
        with Tracker(place).run("evaluate", params=params) as run:
            run.log({name: report[name] for name in (*HEADLINE, "notes", "pairs", "coverage")})


def _print_report(report: dict[str, Any]) -> None:
    from notescore_core.metrics.raters import in_words
    from notescore_core.reports.pages import figure

    out = standard_output()
    out.print(_basis(report), end="\n\n", soft_wrap=True)
    out.print(table("", ["Figure", "Value"], [[title, figure(report[name])] for name, title in HEADLINE.items()]))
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
    out.print(table(title, ["Case", "Notes", *TOTALS.values()], totals))
    items = [
        [f"{row['feature_num']} {row['feature_text']}", *(str(row[name]) for name in CELLS), _estimate(row["kappa"])]
        for row in agreement["items"]
    ]
    out.print(table("Items, and who found them", ["Item", *CELLS.values(), "Kappa"], items))
    if passing := report["pass_fail"]:
        out.print(f"\n{_pass_fail(passing)}", soft_wrap=True)
    for subgroups in report["subgroups"]:
        out.print(f"\nBy {subgroups['column']}. {subgroups['summary']}", style="bold", soft_wrap=True)
        for each in _subgroup_tables(subgroups):
            out.print(each)
    if report["subgroups"] and agreement["totals"]["notes"] and not passing:
        out.print("\nFor pass / fail agreement, set pass_percent under [grades] in exam.toml.", soft_wrap=True)


def _pass_fail(passing: dict[str, Any]) -> str:
    in_part = passing["in_part"] and f" Only some notes are marked for {passing['in_part']:,}, who are judged on those."
    return (
        f"Pass / fail agreement on {passing['students']:,} students is {_estimate(passing['agreement'])}, with a kappa "
        f"of {_estimate(passing['kappa'])}. The model fails {passing['faculty_only']:,} whom faculty pass, and passes "
        f"{passing['model_only']:,} whom they fail.{in_part or ''}"
    )


def _subgroup_tables(subgroups: dict[str, Any]) -> Iterator[Table]:
    from notescore_core.reports.pages import figure

    groups = [*subgroups["groups"], {"group": "All", "flagged": False, **subgroups["all"]}]
    measured = {group["group"] + " *" * group["flagged"]: group for group in groups if group["dsm"]}
    if not measured:
        return
    rows = [
        [
            name,
            f"{group['students']:,}",
            f"{group['notes']:,}",
            *(figure(group[each]["value"], 2) for each in AGREEMENT),
        ]
        for name, group in measured.items()
    ]
    small = [[each["group"], str(each["students"]), str(each["notes"])] for each in groups if not each["dsm"]]
    rows[-1:-1] = small[:SMALL_SHOWN]
    yield table("Agreement with faculty", ["Group", "Students", "Notes", *AGREEMENT.values()], rows)
    rows = [[name, *(_estimate(group[each]) for each in BIAS)] for name, group in measured.items()]
    yield table(
        "Model minus faculty" + " (* flagged)" * any(each["flagged"] for each in groups),
        ["Group", *BIAS.values()],
        rows,
    )
    rows = [
        [name, *(f"{passing[cell]:,}" for cell in CELLS), _estimate(passing["agreement"])]
        for name, group in measured.items()
        if (passing := group["pass_fail"])
    ]
    if rows:
        yield table("Students, and who passes them", ["Group", *CELLS.values(), "Agreement"], rows)


def _basis(report: dict[str, Any]) -> str:
    size = f"{report['pairs']:,} items in {report['notes']:,} notes"
    if report["answers"] == "file":
        return f"The file as it is, against the exam's marks: {size}. What its system trained on is not known."
    if report["answers"] == "out_of_fold":
        return f"The cross-validated answers of {report['model']}, against the faculty's own marks: {size}."
    basis = f"The answers of model {report['model']} before any override, against the faculty's own marks: {size}"
    if report["held_out"]:
        return f"{basis} that it did not train on ({report['coverage']['trained_on_notes']:,} others are left out)."
    return f"{basis} that it {'may have' if report['held_out'] is None else 'has'} trained on."


def _estimate(estimate: dict[str, float | None]) -> str:
    from notescore_core.reports.pages import figure

    value, low, high = (figure(estimate[name], 2) for name in ("value", "low", "high"))
    value = value.replace("-0.00", "0.00")
    return value if estimate["low"] is None else f"{value} ({low} to {high})"
