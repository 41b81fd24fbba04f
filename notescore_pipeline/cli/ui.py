from typing import Annotated

import typer

from notescore_pipeline.cli.options import ExamArgument, HomeOption, RecipeOption, SetOption


def ui(
    exam: ExamArgument,
    recipe: RecipeOption = None,
    changes: SetOption = None,
    dagster_port: Annotated[
        int | None,
        typer.Option(envvar="NOTESCORE_DAGSTER_PORT", min=1, max=65535, help="Default: the first free from 3000."),
    ] = None,
    mlflow_port: Annotated[
        int | None,
        typer.Option(envvar="NOTESCORE_MLFLOW_PORT", min=1, max=65535, help="Default: the first free from 5000."),
    ] = None,
    home: HomeOption = None,
) -> None:
    """Serve Dagster, with its daemon and the scheduled refresh, and MLflow, to you only."""
    from notescore_core.exam.home import Home
    from notescore_pipeline.recipe_files import resolve_recipe, storing

    settings = resolve_recipe(Home.find(exam, home), recipe, changes or ())
    place = Home.open(exam, home)

    from notescore_pipeline.runner.servers import only_ui, serve

    with only_ui(place), storing(settings, place):
        serve(place, dagster_port, mlflow_port)
