"""Whose name goes on a decision."""

import getpass
from typing import Annotated

import typer

from notescore_core.errors import InputError

WhoOption = Annotated[str | None, typer.Option(metavar="NAME", help="The name to record. Default: your login name.")]


def person(who: str | None) -> str:
    try:
        return (who or "").strip() or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        raise InputError("Decisions are recorded under a name, and your login has none. Give --who NAME.") from None
