"""`notescore promote`"""

from typing import Annotated

import typer

from notescore_core.errors import NotescoreError
from notescore_pipeline.cli.options import ExamArgument, HomeOption
from notescore_pipeline.console import console


def promote(
    exam: ExamArgument,
    version: Annotated[str, typer.Argument(metavar="VERSION", help="The number of a registered version.")],
    force: Annotated[
        bool, typer.Option("--force", help="Promote it even if the gate refuses. Needs --reason.")
    ] = False,
    reason: Annotated[str | None, typer.Option(help="Why. Recorded on the version, with who and when.")] = None,
    home: HomeOption = None,
) -> None:
    """Make a version the champion, if the gate lets it pass."""
    from notescore_pipeline.registry import promotion
    from notescore_pipeline.registry.versions import trained_home

    decision = promotion.promote(trained_home(exam, home), version, force, reason)
    findings = "".join(f"\n  {finding}" for finding in decision.reasons)
    if not decision.promoted:
        raise NotescoreError(
            f'The gate refused version {version}.{findings}\nTo promote it anyway, add --force --reason "why".'
        )
    console.print(f"Version {version} is the champion{', past the gate' * (decision.outcome == 'forced')}.{findings}")
