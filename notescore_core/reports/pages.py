"""Renders self-contained HTML pages. Every value is escaped, so a note's text stays text."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

UNDEFINED = "–"


def render(template_name: str, **context: Any) -> str:
    return environment().get_template(template_name).render(context)


def figure(value: float | None, digits: int = 3) -> str:
    return UNDEFINED if value is None else f"{value:.{digits}f}"


def signed(value: float | None, digits: int = 3) -> str:
    return UNDEFINED if value is None else f"{value:+.{digits}f}".replace("-", "−")


def percent(value: float | None, digits: int = 0) -> str:
    return UNDEFINED if value is None else f"{value:.{digits}%}"


def amount(value: float | None) -> str:
    """A count or a number of points, with no needless decimals: 41,000 or 2.5."""
    return UNDEFINED if value is None else f"{value:,.10g}"


@cache
def environment() -> Environment:
    jinja = Environment(
        loader=PackageLoader("notescore_core.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    jinja.filters.update(figure=figure, signed=signed, percent=percent, amount=amount)
    return jinja
