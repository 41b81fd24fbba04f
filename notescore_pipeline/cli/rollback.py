"""`notescore rollback`"""

from typing import Annotated

import typer

from notescore_pipeline.cli.options import ExamArgument, HomeOption
from notescore_pipeline.console import console


def rollback(
    exam: ExamArgument,
    reason: Annotated[str | None, typer.Option(help="Why. Recorded on the version, with who and when.")] = None,
    home: HomeOption = None,
) -> None:
    """Return to the champion before this one. Repeat to go further back."""
    from notescore_pipeline.registry.promotion import roll_back
    from notescore_pipeline.registry.versions import trained_home

    console.print(f"Version {roll_back(trained_home(exam, home), reason)} is the champion again.")
