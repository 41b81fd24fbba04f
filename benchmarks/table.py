"""Keeps each machine's latest results in results.json, and shows them in docs/performance.md."""

from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from benchmarks.results import Result
from notescore_core.files import read_versioned, write_json

FORMAT = 1
RECORD = Path(__file__).with_name("results.json")
PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
BEGIN, END = "<!-- written by python -m benchmarks -->", "<!-- end of results -->"


def record(hardware: str, part: str, results: list[Result]) -> None:
    machines = read_versioned(RECORD, FORMAT)["machines"] if RECORD.exists() else {}
    machine = f"{hardware}; torch {version('torch')}, transformers {version('transformers')}"
    machines.setdefault(machine, {})[part] = [asdict(result) for result in results]
    write_json(RECORD, {"format": FORMAT, "machines": machines})

    sections = [
        f"### {name}\n\n{as_markdown([Result(**row) for rows in parts.values() for row in rows])}"
        for name, parts in machines.items()
    ]
    page = PAGE.read_text(encoding="utf-8")
    blocks = [page[: page.index(BEGIN)] + BEGIN, *sections, page[page.index(END) :]]
    PAGE.write_text("\n\n".join(blocks), encoding="utf-8")


def as_markdown(results: list[Result]) -> str:
    lines, work = ["| Work | System | Result | Remark |", "|---|---|--:|---|"], None
    for result in results:
        figure = f"{result.value:,.0f}" if result.value >= 100 else f"{result.value:.3g}"
        cells = ["" if result.work == work else result.work, result.system, f"{figure} {result.unit}", result.remark]
        lines.append(f"| {' | '.join(cells)} |")
        work = result.work
    return "\n".join(lines)
