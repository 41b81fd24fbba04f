"""`notescore check`."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Table

from notescore_pipeline.cli.options import ExamArgument, HomeOption

if TYPE_CHECKING:
    from notescore_core.exam.exam import Reading
    from notescore_core.exam.survey import Survey

SHOWN = 5  # entries of a list, without --all
_TITLES = {"rubric": "Rubric", "notes": "Notes", "labels": "Marks"}


def check(
    exam: ExamArgument,
    home: HomeOption = None,
    show_all: Annotated[
        bool, typer.Option("--all", help="List every finding, not only the first of each kind.")
    ] = False,
) -> None:
    """Show how an exam's files are read, and what in them will hurt. Loads no model and writes nothing."""
    from notescore_core.exam.home import Home
    from notescore_core.exam.survey import survey
    from notescore_core.lineage.estimate import describe_run
    from notescore_pipeline.recipe_files import resolve_recipe

    found_home = Home.find(exam, home)
    contents = Home.at(exam, home).read_exam(remember=False)
    findings, estimate = survey(contents), describe_run(contents, resolve_recipe(found_home))

    out = Console(markup=False, emoji=False, highlight=False)
    shown = None if show_all else SHOWN
    unshown = [reading for reading in contents.readings if reading.title == "notes"][shown:] if shown else []
    for reading in (reading for reading in contents.readings if reading not in unshown):
        out.print(f"{_TITLES[reading.title]}: {reading.path}", style="bold", soft_wrap=True)
        for line in _how_it_was_read(reading, shown):
            out.print(f"  {line}", soft_wrap=True)
    if unshown:
        out.print(f"Notes: {len(unshown):,} more files (--all lists them)", style="bold")
    out.print(_cases_table(findings))
    for warning in contents.warnings:
        out.print(f"Warning: {warning}", style="yellow", soft_wrap=True)
    for title, advice, lines in _sections(findings, shown):
        if lines:
            out.print(f"\n{title}: {len(lines):,}", style="bold")
            out.print(advice, style="dim")
            out.print("  " + _listed(lines, shown, "\n  ", " (--all lists them)"), soft_wrap=True)
    out.print(f"\n{estimate}", soft_wrap=True)


def _how_it_was_read(reading: "Reading", shown: int | None) -> Iterator[str]:
    headers: dict[str, list[str]] = {}
    for header, meaning in reading.columns.items():
        headers.setdefault(meaning, []).append(repr(header))
    for meaning, names in headers.items():
        yield f"{meaning}: {', '.join(names)}"
    if reading.students:
        yield f"Students: {len(reading.students):,} ({_listed(reading.students, shown, ', ')})."
    elif reading.title == "notes":
        yield "No column names the students, so each note is graded alone."
    yield reading.summary
    yield from (f"Left out: {row}." for row in reading.left_out)


def _cases_table(findings: "Survey") -> Table:
    table = Table(box=box.SIMPLE, show_footer=True)
    table.add_column("Case", "All", overflow="fold")
    titles = "Items", "Points", "Notes", "Marked notes", "Their unmarked pairs"
    for title, total in zip(titles, findings.cases.drop("case_num").sum().row(0), strict=True):
        table.add_column(title, f"{total:,.10g}", justify="right")
    for case, *counts in findings.cases.iter_rows():
        table.add_row(case, *(f"{count:,.10g}" for count in counts))
    return table


def _sections(findings: "Survey", shown: int | None) -> Iterator[tuple[str, str, list[str]]]:
    """Each kind of finding: its title, what follows from it, and a line for each instance."""
    from notescore_core.exam.coverage import MIN_EXAMPLES

    def notes(ids: Sequence[str]) -> str:
        return f"{'note' if len(ids) == 1 else 'notes'} {_listed(ids, shown, ', ')}"

    yield (
        "Cases without marks",
        "Their grades are unchecked drafts. Grade them with `notescore review`.",
        [f"case {case}: {n:,} {'note' if n == 1 else 'notes'}" for case, n in findings.unlabelled_cases.iter_rows()],
    )
    yield (
        f"Items with fewer than {MIN_EXAMPLES} examples",
        "Every decision on these will go to review. Mark notes that have them, and select the words.",
        [f"{_feature(*feature)}: {count}" for *feature, count in findings.rare_features.iter_rows()],
    )
    yield (
        "Phrases with conflicting marks",
        "The context may explain it, as in a negation. If it does not, correct the mark.",
        [
            f"{_feature(*feature)}: the words at {start}-{end} of note {credited[0]} are credited in "
            f"{notes(credited)} but not in {notes(absent)}"
            for *feature, credited, absent, start, end in findings.disputed_phrases.iter_rows()
        ],
    )
    yield (
        "Copies with conflicting marks",
        "These notes are almost the same, so one of the marks is probably wrong.",
        [
            f"{_feature(*feature)}: credited in {notes(credited)} but not in {notes(absent)}"
            for *feature, credited, absent in findings.disputed_copies.iter_rows()
        ],
    )
    yield (
        "Groups of near-duplicate notes",
        "Cross-validation keeps copies together. Check whether a note was exported twice.",
        [f"case {case}: {notes(ids)}" for case, ids in findings.copies.iter_rows()],
    )
    yield (
        "Empty notes",
        "They score zero and are flagged. Check that the export is complete.",
        [f"case {case}, note {note}" for case, note in findings.empty_notes.iter_rows()],
    )
    yield (
        "Spans that start or end inside a word",
        "A few are normal, as for the F of 20yoF. Many mean that the offsets have shifted.",
        [
            f"case {case}, note {note}, item {feature}: {start}-{end}"
            for case, note, feature, start, end in findings.split_words.iter_rows()
        ],
    )


def _feature(case: str, number: str, text: str) -> str:
    return f"case {case}, item {number} ({' '.join(text.split())})"


def _listed(entries: Sequence[str], shown: int | None, separator: str, hint: str = "") -> str:
    first = list(entries[:shown])
    rest = len(entries) - len(first)
    return separator.join([*first, f"and {rest:,} more{hint}"] if rest else first)
