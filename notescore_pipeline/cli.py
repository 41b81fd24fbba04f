"""The `notescore` command."""

import io
import sys

import typer

from notescore_core.errors import NotescoreError
from notescore_pipeline.commands.check import check
from notescore_pipeline.commands.demo import demo
from notescore_pipeline.commands.evaluate import evaluate
from notescore_pipeline.commands.export import export
from notescore_pipeline.commands.options import console
from notescore_pipeline.commands.promote import promote
from notescore_pipeline.commands.reproduce import reproduce
from notescore_pipeline.commands.review import review
from notescore_pipeline.commands.rollback import rollback
from notescore_pipeline.commands.run import run
from notescore_pipeline.commands.score import score
from notescore_pipeline.commands.ui import ui
from notescore_pipeline.start_up import collect_less

app = typer.Typer(
    help="Score medical students' patient notes against a rubric.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, and with them notes
    rich_markup_mode=None,
)
for command in (demo, check, run, reproduce, score, evaluate, review, ui, promote, rollback, export):
    app.command()(command)


def main() -> None:
    collect_less()
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it has a code page that lacks most characters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="notescore")
    except (NotescoreError, OSError) as error:  # a full disk or a refused permission needs no traceback either
        console.print(f"Error: {error}")
        sys.exit(getattr(error, "exit_status", 1))
