"""`notescore export`"""

from pathlib import Path
from typing import Annotated

import typer

from notescore_pipeline.cli.options import ExamArgument, HomeOption
from notescore_pipeline.console import console


def export(
    exam: ExamArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    model: Annotated[str, typer.Option(metavar="REF", help="An alias or a version.")] = "champion",
    home: HomeOption = None,
) -> None:
    """Copy a model to a folder that scores offline on any machine."""
    from notescore_pipeline.registry.exports import export_through
    from notescore_pipeline.registry.versions import Registry, trained_home

    place = trained_home(exam, home)
    resolved = Registry(place).resolve(model)
    export_through(place, resolved, out)
    console.print(f"Version {resolved.version} is in {out}. It holds the rubric, but no notes.")
    if resolved.draft:
        console.print("It has not been promoted, so `notescore score` marks its scores as drafts.")
