"""Gathers what is wrong with the files, so that one message lets the user fix several things."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from notescore_core.errors import InputError
from notescore_core.exam.exam import Reading

EXAMPLES = 5  # of each kind of problem


def shown(value: str) -> str:
    """A cell for a message. Anything longer than an id or a header may be a piece of a note, and is not repeated."""
    is_short = len(value) <= 40 and len(value.split()) <= 5 and "\n" not in value
    return repr(value) if is_short else f"(a text of {len(value):,} characters)"


def listed(values: Iterable[str], most: int = 20) -> str:
    names = [shown(value) for value in values]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def to_paste(section: str, settings: Mapping[str, object]) -> str:
    """Lines for exam.toml, to end a message with."""
    lines = []
    for key, value in settings.items():
        name = key if key.isascii() and key.isidentifier() else json.dumps(key, ensure_ascii=False)
        lines.append(f"\n    {name} = {json.dumps(value, ensure_ascii=False)}")
    return f"in exam.toml, in the exam's folder:\n    [{section}]{''.join(lines)}"


class RowError(Exception):
    """What is wrong with a row and the remedy, raised by code that does not know which row it is reading."""


class Problems:
    """Errors and warnings, each kind grouped under its remedy; and how each file was read."""

    def __init__(self) -> None:
        self._errors: dict[str, list[str]] = defaultdict(list)
        self._warnings: dict[str, list[str]] = defaultdict(list)
        self.readings: list[Reading] = []

    @contextmanager
    def at(self, where: str) -> Iterator[None]:
        """Records a RowError against this row, and goes on."""
        try:
            yield
        except RowError as error:
            self.error(where, *error.args)

    def leave_out(self, where: str, why: str) -> None:
        """For a row of the file that is being read."""
        self.readings[-1].left_out.append(f"{where}: {why}")
        self.warn(where, f"left out, as {why}", "If it should count, correct it. Otherwise there is nothing to do.")

    def error(self, where: str, what: str, remedy: str) -> None:
        self._errors[remedy].append(f"{where}: {what}.")

    def warn(self, where: str, what: str, remedy: str) -> None:
        self._warnings[remedy].append(f"{where}: {what}.")

    def raise_errors(self) -> None:
        if self._errors:
            raise InputError("\n".join(_paragraphs(self._errors)))

    @property
    def warnings(self) -> tuple[str, ...]:
        return _paragraphs(self._warnings)


def _paragraphs(kinds: dict[str, list[str]]) -> tuple[str, ...]:
    paragraphs = []
    for remedy, lines in kinds.items():
        more = [f"... and {len(lines) - EXAMPLES:,} more like these."] if len(lines) > EXAMPLES else []
        paragraphs.append("\n".join([*lines[:EXAMPLES], *more, f"  {remedy}"]))
    return tuple(paragraphs)
