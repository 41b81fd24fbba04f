"""Writes a scoring's files, and writes them again when faculty have decided more."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from notescore_core.csv_files import write_csv
from notescore_core.errors import InputError
from notescore_core.exam.decisions import Decisions
from notescore_core.files import write_json
from notescore_core.grades.final import CHANGES, freeze, grade_changes
from notescore_core.grades.grades import count_pending
from notescore_core.grades.results import results_of
from notescore_core.grades.scored import RECORD, Scored, read_record, require_log
from notescore_core.grades.sign_off import SignOff, lapsed
from notescore_core.reports.gradebooks import CANVAS, MOODLE, write_gradebooks
from notescore_core.reports.output import OutputFolder
from notescore_core.reports.score_files import FILES, write_items, write_submission, write_totals

WORKBOOK, STUDENTS, INDEX = "grades.xlsx", "students", "index.html"
MOST_WORKBOOK_ITEMS = 1_000_000  # Excel ends at 1,048,576 rows


@dataclass(frozen=True)
class Written:
    pending: int
    remarks: list[str]
    changes: pl.DataFrame | None = None  # only where the folder held final grades already


def check_destination(out: Path, log: Decisions, pairs: int, reports: bool, sign_off: SignOff | None) -> None:
    """Refuses what `publish` would, before a model has spent time on the notes."""
    require_log(log, out)
    if is_final(out):
        if sign_off:
            raise InputError(
                f"The grades in {out} are final already. Leave out --final to list what would change, "
                "or make the new grades final in another folder."
            )
        return OutputFolder(out).check([CHANGES])
    if reports and pairs > MOST_WORKBOOK_ITEMS:
        raise InputError(
            f"These notes have {pairs:,} items, and a workbook holds {MOST_WORKBOOK_ITEMS:,}. Add --no-reports."
        )
    OutputFolder(out).check([RECORD, *FILES, *([WORKBOOK, INDEX, CANVAS, MOODLE] if reports else [])])


def is_final(out: Path) -> bool:
    return bool(read_record(out).get("final"))


def publish(scored: Scored, log: Decisions, out: Path, sign_off: SignOff | None = None) -> Written:
    """Replaces the files in `out`. If its grades are final they stay, and only the list of changes is written."""
    check_destination(out, log, scored.answers.height, scored.reports, sign_off)
    folder = OutputFolder(out)
    if sign_off:
        sign_off.granted(scored, log, out)  # so that a refusal makes no folder
    elif (earlier := Scored.find(out)) and (sentence := lapsed(scored, earlier, log)):
        folder.remarks.append(sentence)
    with folder.locked():
        return _write(scored, log, folder, sign_off)


def publish_again(log: Decisions, out: Path) -> Written:
    """Brings the files in `out` up to date with the decisions. It needs no model."""
    folder = OutputFolder(out)
    with folder.locked():
        return _write(Scored.load(out), log, folder, None)


def _write(scored: Scored, log: Decisions, folder: OutputFolder, sign_off: SignOff | None) -> Written:
    check_destination(folder.path, log, scored.answers.height, scored.reports, sign_off)
    stamp = log.stamp()  # read first: a decision that slips in between then only causes another refresh
    decisions = log.on(scored.exam)
    pending = count_pending(scored, decisions)
    if is_final(folder.path):
        changes = grade_changes(scored, decisions, folder.path)
        with folder.rewriting(only=CHANGES) as fresh:
            write_csv(changes, fresh / CHANGES)
        return Written(pending, folder.remarks, changes)
    final = sign_off.granted(scored, log, folder.path) if sign_off else None
    with folder.rewriting() as fresh:
        write_submission(scored, decisions, fresh)
        grades = write_items(scored, decisions, fresh)
        results = results_of(grades, scored.exam)
        write_totals(grades, results, scored.exam, fresh)
        record = scored.save(fresh) | {
            "notes": scored.exam.notes.height,
            "items": scored.answers.height,
            "pending": pending,
            "results": dict(results.table["result"].drop_nulls().value_counts().sort("result").iter_rows()),
            "decisions": decisions.height,
            "decisions_revision": stamp["revision"],
            "log": stamp,
            "final": final,
        }
        if scored.reports:
            # Imported here, so that --no-reports starts sooner.
            from notescore_core.reports.student_pages import write_student_pages
            from notescore_core.reports.workbook import write_workbook

            write_gradebooks(results, scored.title, fresh)
            write_workbook(scored, grades, results, decisions, record, fresh / WORKBOOK)
            write_student_pages(scored, grades, results, record, fresh / INDEX, fresh / STUDENTS)
        if final:
            freeze(scored, decisions, fresh)
        write_json(fresh / RECORD, record)
    return Written(pending, folder.remarks)
