"""What the commands share: arguments, the console and progress bars."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

ExamArgument = Annotated[Path, typer.Argument(metavar="EXAM", help="The folder with the rubric, notes and labels.")]
HomeOption = Annotated[
    Path | None,
    typer.Option("--home", help="Where notescore keeps its state. Default: NOTESCORE_HOME, else EXAM/notescore."),
]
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

# Markup is off because messages quote file names and rubric wording.
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


@contextmanager
def progress_bar(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """Shows a bar with the time left, and yields the function that advances it by an amount."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        yield partial(progress.advance, progress.add_task(description, total=total))
