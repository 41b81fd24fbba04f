"""What a run or a command shows on the terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

# Markup is off because messages quote file names and rubric wording.
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def warn(warning: str) -> None:
    console.print(f"Warning: {warning}")


@contextmanager
def progress_bar(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """Shows a bar with the time left, and yields the function that advances it by an amount."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        yield partial(progress.advance, progress.add_task(description, total=total))
