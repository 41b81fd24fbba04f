"""The address that each rater opens. Whoever has a link decides under its rater's name."""

import secrets
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from notescore_core.errors import InputError
from notescore_core.files import read_json, write_json


def new_token() -> str:
    return secrets.token_urlsafe(24)


def lasting_tokens(file: Path, raters: Sequence[str]) -> dict[str, str]:
    """By rater. They outlast the server, so that a restart does not mean sending everyone a new link."""
    tokens = {rater: new_token() for rater in raters} | (read_json(file) if file.exists() else {})
    write_json(file, tokens)
    return {rater: tokens[rater] for rater in raters}


def public_address(url: str) -> str:
    """The proxy's address, as a browser spells it."""
    try:
        parts = urlsplit(url)
        port = "" if parts.port in (None, 443) else f":{parts.port}"
        usable = parts.scheme == "https" and parts.hostname and not (parts.query or parts.fragment)
    except ValueError:
        usable = False
    if not usable:
        raise InputError(
            f"--url {url} is not an address like https://marking.example.edu/. "
            "Without HTTPS, notes and links would cross the network in the clear."
        )
    return f"https://{parts.hostname}{port}{parts.path.rstrip('/')}/"
