"""The arguments and options that commands share."""

from pathlib import Path
from typing import Annotated

import typer

ExamArgument = Annotated[Path, typer.Argument(metavar="EXAM", help="The folder with the rubric, notes and marks.")]
HomeOption = Annotated[
    Path | None,
    typer.Option("--home", help="Where notescore keeps its state. Default: NOTESCORE_HOME, else EXAM/notescore."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]
RecipeOption = Annotated[
    str | None,
    typer.Option(
        "--recipe",
        metavar="NAME|FILE.toml",
        help="demo, small, large, paper, paper-xlarge, paper-xxlarge or a file. Default: the stored recipe.",
    ),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change one setting of the recipe, such as train.epochs=10."),
]
