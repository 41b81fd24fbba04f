"""Tables of figures, on standard output."""

from rich.console import Console
from rich.table import Column, Table


def standard_output() -> Console:
    return Console(markup=False, emoji=False, highlight=False)


def table(title: str, headers: list[str], rows: list[list[str]]) -> Table:
    """The first column names the row, and the others hold figures."""
    first, *others = headers
    columns = Column(first, overflow="fold"), *(Column(header, justify="right", no_wrap=True) for header in others)
    made = Table(
        *columns, title=title and f"\n{title}", title_justify="left", box=None, pad_edge=False, collapse_padding=True
    )
    for row in rows:
        made.add_row(*row)
    return made
