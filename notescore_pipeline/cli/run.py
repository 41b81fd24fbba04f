from typing import Annotated

import typer

from notescore_pipeline.cli.options import ExamArgument, HomeOption, RecipeOption, SetOption
from notescore_pipeline.console import console, warn


def run(
    exam: ExamArgument,
    recipe: RecipeOption = None,
    changes: SetOption = None,
    release: Annotated[
        bool, typer.Option(" /--no-release", help="Stop at the CV report; keep the stored recipe and the champion.")
    ] = True,
    refresh_mlm: Annotated[bool, typer.Option("--refresh-mlm", help="Redo MLM on today's unmarked notes.")] = False,
    home: HomeOption = None,
) -> None:
    """Train, cross-validate and release a model. Only what is missing is done."""
    from notescore_core.exam.home import Home
    from notescore_core.files import read_json
    from notescore_core.lineage.out_of_fold import keep_experiment
    from notescore_pipeline.recipe_files import resolve_recipe

    settings = resolve_recipe(Home.find(exam, home), recipe, changes or ())
    if (refresh_mlm or settings.ablation) and not settings.mlm.epochs:
        warn("This recipe has no MLM, so --refresh-mlm and `ablation` do nothing. --set mlm.epochs=1 adds it.")
    place = Home.open(exam, home)

    from notescore_pipeline.registry.promotion import decided
    from notescore_pipeline.registry.versions import Registry
    from notescore_pipeline.runner.driver import run_lineage

    plan = run_lineage(place, settings, release=release, refresh_mlm=refresh_mlm)
    figures = {name: "n/a" if f is None else f"{f:.3f}" for name, f in plan.cv_report.summary.items() if "f1" in name}
    console.print(
        f"Cross-validated character F1 {figures['char_f1']} (a keyword matcher: {figures['keywords_char_f1']}), "
        f"found / not found F1 {figures['found_f1']}."
    )
    verdict = read_json(plan.cv_report / "report.json")["verdict"]
    console.print(*verdict, f"Report: {plan.cv_report / 'report.html'}", sep="\n")
    if not release:
        name = keep_experiment(place, plan.cv_report)
        console.print(f"This is experiment {name}. `notescore compare` sets it beside another, or a version.")
    version = release and Registry(place).version_of(plan.release_model.key)
    if version and (decision := decided(place, version)):
        outcome = "passed the gate and was promoted" if decision.promoted else "was not promoted"
        console.print(f"Version {version} {outcome}.", *decision.reasons)
