"""The `notescore` command. Each subcommand has a module, which imports its heavy parts only when called."""

import io
import sys

import typer

from notescore_core.errors import NotescoreError
from notescore_core.files import is_full_disk
from notescore_pipeline.cli import (
    check,
    compare,
    confirm,
    demo,
    errors,
    evaluate,
    export,
    promote,
    reproduce,
    review,
    rollback,
    run,
    score,
    ui,
)
from notescore_pipeline.console import console
from notescore_pipeline.launch.start_up import collect_less

app = typer.Typer(
    help="Score medical students' patient notes against a rubric.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, and with them notes
    rich_markup_mode=None,
)
for command in (
    *(demo.demo, check.check, run.run, reproduce.reproduce, score.score, evaluate.evaluate, review.review),
    *(compare.experiments, compare.compare, errors.errors),
    *(confirm.confirm, ui.ui, promote.promote, rollback.rollback, export.export),
):
    app.command()(command)


def main() -> None:
    collect_less()
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it has a code page that lacks most characters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="notescore")
    except Exception as error:
        if is_full_disk(error) and not isinstance(error, NotescoreError):
            console.print("Error: A file can't be written: the disk is full, failing, or over its quota or size limit.")
        elif isinstance(error, NotescoreError | OSError):  # a refused permission needs no traceback either
            console.print(f"Error: {error}")
        else:
            raise
        sys.exit(getattr(error, "exit_status", 1))
