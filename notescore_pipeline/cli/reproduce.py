from pathlib import Path
from typing import Annotated

import typer

from notescore_pipeline.cli.options import ExamArgument, HomeOption, SetOption

# Cross-validated character F1 on the NBME corpus, as published.
PUBLISHED_STAGES = {"plain": 0.8879, "mlm": 0.8901, "pseudo": 0.8911}
PUBLISHED_BACKBONES = {"paper": 0.8911, "paper-xlarge": 0.8886, "paper-xxlarge": 0.8904}
STAGE_NAMES = {"plain": "plain", "mlm": "+ MLM", "pseudo": "+ MLM + pseudo labels"}


def reproduce(
    exam: ExamArgument,
    recipes: Annotated[
        list[str] | None,
        typer.Option(
            "--recipe",
            metavar="NAME|FILE.toml",
            help="A backbone's recipe, once for each; the first fills the table of stages. Default: the paper's three.",
        ),
    ] = None,
    changes: SetOption = None,
    home: HomeOption = None,
) -> None:
    """Run the paper's two tables on shared folds, and print them beside the published figures. Releases nothing."""
    from notescore_core.errors import InputError
    from notescore_core.exam.home import Home
    from notescore_pipeline.recipe_files import resolve_recipe
    from notescore_pipeline.runner.driver import run_lineage

    first, *others = recipes or PUBLISHED_BACKBONES
    backbones = [resolve_recipe(None, first, [*(changes or ()), "ablation=true"])]
    backbones += [resolve_recipe(None, other, changes or ()) for other in others]
    if len({(recipe.folds, recipe.seed) for recipe in backbones}) > 1:
        raise InputError("The recipes differ in `folds` or `seed`, so they can't share folds. Give both with --set.")
    place = Home.open(exam, home)
    reports = [run_lineage(place, recipe, release=False).cv_report for recipe in backbones]

    def row(name: str, ours: float | None, published: float | None) -> None:
        print(f"{name:44}" + "".join(f"{'-' if f1 is None else f'{f1:.4f}':>11}" for f1 in (ours, published)))

    print(f"\n{'Stage':44}{'Ours':>11}{'Published':>11}")
    for stage, published in PUBLISHED_STAGES.items():
        row(STAGE_NAMES[stage], reports[0].summary.get(f"{stage}_char_f1"), published)
    print(f"\n{'Backbone':44}{'Ours':>11}{'Published':>11}")
    for recipe, report in zip(backbones, reports, strict=True):
        row(
            f"{recipe.name} ({Path(recipe.encoder).name})",
            report.summary["char_f1"],
            PUBLISHED_BACKBONES.get(recipe.name),
        )
    print("\nCross-validated character F1. The published figures are for DeBERTa on the NBME corpus.")
    print(f"Report: {reports[0] / 'report.html'}")
