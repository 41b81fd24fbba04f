"""Errors meant for the user. Messages give the cause and the remedy, and cite ids and rows, never a note's text."""


class NotescoreError(Exception):
    """A failure that the command line prints without a traceback."""

    exit_status = 1


class InputError(NotescoreError):
    """A file, setting or argument that the user has to correct."""

    exit_status = 2


class TrainingError(NotescoreError):
    """Training diverged, collapsed or ran out of a resource."""


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


class NoEncoderError(InputError):
    """The live grader's encoder is not on this machine, and could not be downloaded."""
