"""`notescore compare` and `notescore experiments`"""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from notescore_pipeline.cli.options import ExamArgument, HomeOption, JsonOption
from notescore_pipeline.cli.tables import standard_output, table

if TYPE_CHECKING:
    import polars as pl

    from notescore_core.lineage.comparison import Comparison

FIGURES = {"char_f1": "Character F1", "kappa": "Kappa", "points_off": "Points off"}
ITEMS_SHOWN = 10  # without --all


def experiments(exam: ExamArgument, home: HomeOption = None) -> None:
    """List the versions and the --no-release experiments."""
    from notescore_core.reports.pages import figure
    from notescore_pipeline import analysis

    rows = [
        [name, f"{made_at.astimezone():%Y-%m-%d %H:%M}", recipe, f"{notes:,}", figure(f1), figure(kappa), settings]
        for name, made_at, recipe, notes, f1, kappa, settings in analysis.experiments(exam, home).iter_rows()
    ]
    listing = table("", ["Name", "Made", "Recipe", "Notes", "F1", "Kappa", "Settings that differ"], rows)
    listing.columns[0].no_wrap = True
    settings = listing.columns[-1]
    settings.justify, settings.no_wrap, settings.overflow = "left", False, "fold"
    out = standard_output()
    out.print(listing)
    out.print("\nEach figure is on the marks of its own day. `notescore compare` measures two on the same marks.")


def compare(
    exam: ExamArgument,
    a: Annotated[str, typer.Argument(metavar="A", help="A version, `champion`, or an experiment such as e1.")],
    b: Annotated[str, typer.Argument(metavar="B", help="Another. Differences are B minus A.")],
    show_all: Annotated[bool, typer.Option("--all", help="List every item, not only those that differ most.")] = False,
    as_json: JsonOption = False,
    home: HomeOption = None,
) -> None:
    """Say whether one version or experiment is better than another, and where."""
    from notescore_pipeline import analysis

    compared = analysis.compare(exam, a, b, home)
    if as_json:
        typer.echo(json.dumps(vars(compared), indent=2, default=lambda frame: frame.to_dicts()))
    else:
        _print(compared, None if show_all else ITEMS_SHOWN)


def _print(compared: "Comparison", items_shown: int | None) -> None:
    from notescore_core.reports.pages import figure
    from notescore_pipeline.analysis import as_set

    out = standard_output()
    out.print(compared.verdict, style="bold", soft_wrap=True)
    rows = [
        [FIGURES[row["figure"]], figure(row["a"]), figure(row["b"]), _difference(row)]
        for row in compared.overall.iter_rows(named=True)
    ]
    title = f"On {compared.overall['notes'][0]:,} held-out notes"
    out.print(table(title, ["", compared.a, compared.b, "Difference (95%)"], rows))
    out.print("Points off is the mean gap between a note's total and the faculty's: less is better.", soft_wrap=True)

    out.print("\nSettings that differ:" if compared.settings else "\nNo setting differs.")
    for key, values in compared.settings.items():
        out.print(f"  {key}: {' -> '.join(map(as_set, values))}", soft_wrap=True)
    for remark in compared.remarks:
        out.print(remark, soft_wrap=True)

    cases = compared.cases.partition_by("case_num")
    rows = [[case["case_num"][0], *_differences(case)] for case in cases]
    out.print(table("By case", ["Case", *FIGURES.values()], rows))
    items = sorted(compared.items.partition_by("case_num", "feature_num"), key=_moved, reverse=True)
    rows = [["{} {}".format(*item["feature_num", "feature_text"].row(0)), *_differences(item)] for item in items]
    out.print(table("By item, most changed first", ["Item", *FIGURES.values()], rows[:items_shown]))
    if unshown := len(rows) - len(rows[:items_shown]):
        out.print(f"and {unshown:,} more (--all lists them)")
    out.print(
        "\nAmong cases and items, one interval in twenty leaves out zero by chance. None covers the luck of a seed.",
        soft_wrap=True,
    )


def _moved(item: "pl.DataFrame") -> tuple[float, float]:
    moves = dict(item["figure", "difference"].fill_null(0).rows())
    return round(abs(moves["points_off"]), 9), abs(moves["char_f1"])


def _differences(rows: "pl.DataFrame") -> list[str]:
    return [_difference(row, digits=2) for row in rows.iter_rows(named=True)]


def _difference(row: dict[str, Any], digits: int = 3) -> str:
    from notescore_core.reports.pages import signed

    value, low, high = (signed(row[name], digits) for name in ("difference", "low", "high"))
    return value if row["low"] is None else f"{value} ({low}, {high})"
