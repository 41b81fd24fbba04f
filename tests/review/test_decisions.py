import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from notescore_core.errors import InputError, NotescoreError
from notescore_core.exam.decisions import Decisions, Mark, with_decisions
from notescore_core.exam.exam import LABELS
from notescore_core.exam.home import Home
from notescore_core.exam.reader import read_exam
from notescore_core.lineage.bookkeeping import forget_withdrawn
from notescore_core.lineage.snapshot import Snapshot
from tests.school.exams import FEATURES, NOTES, decide, keys, span_of, write_exam


def test_decisions_replace_labels_and_undo_brings_back_the_one_before(folder, log):
    exam = read_exam(write_exam(folder, labels=[("2", "1", "0 10"), ("2", "2", "[]")]))
    decide(log, exam, "2", "1", "pain", "blind")
    second = decide(log, exam, "2", "1", "")
    labels = Home.open(folder).read_exam().labels
    assert labels.schema == LABELS
    assert labels.select("found", "source").rows() == [(False, "file"), (False, "review")]

    before = log.revision()
    log.undo(second)
    assert log.revision() > before
    assert with_decisions(exam, log.path).labels["spans"].to_list() == [[], [list(span_of("2", "pain"))]]


def test_a_mark_that_a_review_overrules_still_measures_and_the_review_trains(folder, log):
    exam = read_exam(write_exam(folder, labels=[("2", "1", "0 10"), ("2", "2", "[]")]))
    decide(log, exam, "5", "2", "dizzy", "blind")
    for pair in ("2", "1"), ("5", "2"), ("1", "1"):
        decide(log, exam, *pair, "")
    home = Home.open(folder)
    for each in home.read_exam(), Snapshot.take(home, home.read_exam()).read():
        assert each.labels["found"].to_list() == [False] * 4
        measuring = each.independent_labels["found", "source"].rows()
        assert sorted(measuring) == [(False, "file"), (True, "blind"), (True, "file")]


def test_a_decision_is_bound_to_the_text_and_the_wording_and_not_to_the_numbers(folder, log):
    decide(log, read_exam(folder), "2", "1", "pain")
    next_term = [("2", "A", "another student's pain", "Di", "south"), *NOTES[2:]]
    assert Home.open(write_exam(folder, notes=next_term)).read_exam().labels.is_empty()
    reworded = [("1", "A", "Chest pain at rest", "2"), *FEATURES[1:]]
    assert Home.open(write_exam(folder, features=reworded)).read_exam().labels.is_empty()
    renumbered = [("9", "A", "Chest pain", "3"), *FEATURES[1:]]
    assert Home.open(write_exam(folder, features=renumbered)).read_exam().labels.height == 1


def test_comments_on_a_withdrawn_note_leave_the_file_and_all_else_stays(folder, log):
    exam = Home.open(folder).read_exam()
    for pn_num in "125":
        note, item = keys(exam, pn_num, "1")
        log.add(note, [Mark(item, False, [], f"a quote from note {pn_num} " * 9)], "review", "marker", "7")
    write_exam(folder, notes=[(*NOTES[0][:2], NOTES[0][2].replace("\r", ""), *NOTES[0][3:]), *NOTES[2:]])
    home = Home.open(folder)
    forget_withdrawn(home, home.read_exam())
    assert [bool(decision.comment) for decision in log.made()] == [True, False, True]
    assert b"from note 2" not in log.path.read_bytes()


def test_reading_creates_no_file(log):
    assert log.current().is_empty() and log.revision() == 0
    assert not log.path.exists()


def test_a_newer_or_damaged_file_is_refused(sheet, log):
    decide(log, sheet.exam, "2", "1", "")
    with closing(sqlite3.connect(log.path)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="Upgrade"):
        log.current()
    log.path.write_bytes(b"not a database" * 100)
    with pytest.raises(NotescoreError, match="backup"):
        log.current()


def test_next_terms_empty_note_inherits_nothing(folder, log):
    decide(log, read_exam(folder), "4", "3", None)  # credit for a note that came on paper
    late = [("6", "A", "pain", "Di", "south"), *reversed(NOTES)]
    assert Home.open(write_exam(folder, notes=late)).read_exam().labels.height == 1
    next_term = [(pn_num, case, text.upper(), *rest) for pn_num, case, text, *rest in NOTES]
    assert Home.open(write_exam(folder, notes=next_term)).read_exam().labels.is_empty()


def test_a_stamp_tells_its_log_from_a_missing_empty_older_or_other_one(sheet, log, out, tmp_path):
    unused, other, copy = log.stamp(), Decisions(tmp_path / "other.sqlite"), Decisions(tmp_path / "copy.sqlite")
    first = decide(log, sheet.exam, "2", "1", "")
    older = Decisions(Path(shutil.copy(log.path, tmp_path / "older.sqlite")))
    log.undo(first)
    stamp = log.stamp()
    for _ in range(3):
        decide(other, sheet.exam, "2", "1", "")
    (tmp_path / "empty.sqlite").touch()
    for wrong in (Decisions(None), copy, Decisions(tmp_path / "empty.sqlite"), older, other):
        for recorded in (stamp, unused):  # the log has grown since it was unused
            with pytest.raises(InputError, match=r"--home .*notescore"):
                wrong.require(recorded, out)
    decide(log, sheet.exam, "2", "2", "")
    log.path.rename(copy.path)
    copy.require(stamp, out)


def test_a_log_of_format_1_is_read_as_it_is_and_upgraded_by_a_decision(sheet, log):
    decide(log, sheet.exam, "2", "1", "pain")
    with closing(sqlite3.connect(log.path)) as database:
        drops = "ALTER TABLE decisions DROP COLUMN task; ALTER TABLE decisions DROP COLUMN comment"
        database.executescript(f"{drops}; PRAGMA user_version = 1")
    stored = log.path.read_bytes()
    assert log.on(sheet.exam)["spans", "who", "comment"].rows() == [([[6, 10]], "marker", None)]
    assert log.path.read_bytes() == stored
    note, item = keys(sheet.exam, "2", "2")
    log.add(note, [Mark(item, False, [], "appeal")], "review", "dean", "7")
    assert log.on(sheet.exam)["comment"].to_list() == [None, "appeal"]


def test_an_audit_mark_disputes_an_appeal_and_does_not_reverse_it(sheet, log):
    decide(log, sheet.exam, "2", "2", "only")
    decide(log, sheet.exam, "2", "2", "", "blind")
    assert log.on(sheet.exam)["found"].to_list() == [True]
    assert log.on(sheet.exam, "blind")["found"].to_list() == [False]  # it still measures the model
    assert log.disputed(sheet.exam).rows() == [keys(sheet.exam, "2", "2")]
    decide(log, sheet.exam, "2", "2", "only")
    assert log.disputed(sheet.exam).is_empty()
