"""Writes a scoring's files, and writes them again when faculty have decided more."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from notescore_core.csv_files import write_csv
from notescore_core.errors import InputError
from notescore_core.exam.decisions import Decisions, now
from notescore_core.files import write_json
from notescore_core.grades.final import CHANGES, freeze, grade_changes
from notescore_core.grades.grades import all_grades, count_pending
from notescore_core.grades.scored import RECORD, Scored, read_record
from notescore_core.reports.output import OutputFolder
from notescore_core.reports.score_files import ITEMS, SUBMISSION, TOTALS, write_grades, write_submission

WORKBOOK, STUDENTS, INDEX = "grades.xlsx", "students", "index.html"
MOST_WORKBOOK_ITEMS = 1_000_000  # Excel ends at 1,048,576 rows


@dataclass(frozen=True)
class SignOff:
    """A request to make the grades final."""

    who: str
    reason: str | None = None  # for doing so although reviews are pending


@dataclass(frozen=True)
class Written:
    pending: int
    remarks: list[str]
    changes: pl.DataFrame | None = None  # only where the folder held final grades already


def check_destination(out: Path, pairs: int, reports: bool, sign_off: SignOff | None) -> None:
    """Refuses what `publish` would, before a model has spent time on the notes."""
    if is_final(out):
        if sign_off:
            raise InputError(
                f"The grades in {out} are final already. Leave out --final to list what would change, "
                "or release the new grades into another folder."
            )
        return OutputFolder(out).check([CHANGES])
    if reports and pairs > MOST_WORKBOOK_ITEMS:
        raise InputError(
            f"These notes have {pairs:,} items, and a workbook holds {MOST_WORKBOOK_ITEMS:,}. Add --no-reports."
        )
    OutputFolder(out).check([RECORD, SUBMISSION, ITEMS, TOTALS, *([WORKBOOK, INDEX] if reports else [])])


def is_final(out: Path) -> bool:
    return bool(read_record(out).get("final"))


def publish(scored: Scored, log: Decisions, out: Path, sign_off: SignOff | None = None) -> Written:
    """Replaces the files in `out`. If its grades are final they stay, and only the list of changes is written."""
    if sign_off and read_record(out):
        _require_same_cohort(scored, out)
    pending = count_pending(scored, log.current())
    if sign_off and pending and not sign_off.reason:
        raise InputError(
            f"{pending:,} items still await review, so the grades were not made final. Score without --final and "
            f'settle them with: notescore review EXAM {out}. Or release them as they are with --reason "WHY".'
        )
    folder = OutputFolder(out)
    with folder.locked():
        return _write(scored, log, folder, sign_off)


def _require_same_cohort(scored: Scored, out: Path) -> None:
    """Leaving NOTES out of the last command would freeze the exam's own cohort in place of the one reviewed."""
    earlier = Scored.load(out).exam.notes
    gone = earlier.join(scored.exam.notes, on="note_key", how="anti").height
    if gone > earlier.height / 2:
        raise InputError(
            f"{gone:,} of the {earlier.height:,} notes scored in {out} are not among these, so the grades were not "
            "made final. Give the NOTES that it was scored from, or use another --out."
        )


def publish_again(log: Decisions, out: Path) -> Written:
    """Brings the files in `out` up to date with the decisions. It needs no model."""
    folder = OutputFolder(out)
    with folder.locked():
        return _write(Scored.load(out), log, folder, None)


def _write(scored: Scored, log: Decisions, folder: OutputFolder, sign_off: SignOff | None) -> Written:
    check_destination(folder.path, scored.answers.height, scored.reports, sign_off)
    revision = log.revision()  # read first: a decision that slips in between then only causes another refresh
    decisions = log.current()
    pending = count_pending(scored, decisions)
    if is_final(folder.path):
        changes = grade_changes(scored, decisions, folder.path)
        with folder.rewriting(only=CHANGES) as fresh:
            write_csv(changes, fresh / CHANGES)
        return Written(pending, folder.remarks, changes)
    with folder.rewriting() as fresh:
        record = scored.save(fresh) | {
            "notes": scored.exam.notes.height,
            "items": scored.answers.height,
            "pending": pending,
            "decisions_revision": revision,
            "final": {"at": now(), "who": sign_off.who, "reason": sign_off.reason} if sign_off else None,
        }
        write_submission(scored, decisions, fresh)
        write_grades(scored, decisions, fresh)
        if scored.reports:
            # Imported here, so that --no-reports starts sooner.
            from notescore_core.reports.student_pages import write_student_pages
            from notescore_core.reports.workbook import write_workbook

            grades = all_grades(scored, decisions)
            write_workbook(scored, grades, decisions, record, fresh / WORKBOOK)
            write_student_pages(scored, grades, record, fresh / INDEX, fresh / STUDENTS)
        if sign_off:
            freeze(scored, decisions, fresh)
        write_json(fresh / RECORD, record)
    return Written(pending, folder.remarks)
