"""Grades are made final only from the log, model and notes that were reviewed, and with evidence or a reason."""

import json
import os
from dataclasses import replace

import polars as pl
import pytest

from notescore_core.errors import InputError
from notescore_core.exam.decisions import Mark
from notescore_core.exam.exam import SPANS
from notescore_core.exam.reader import read_exam
from notescore_core.grades.scored import read_record
from notescore_core.grades.sign_off import SignOff
from notescore_core.reports.publishing import publish
from tests.school.exams import NOTES, decide, files_of, notescore, read_table, sheet_of, text_of, worksheet, write_exam

DEAN = SignOff("dean")


@pytest.fixture
def cohort(folder, sheet):
    """40 notes on one case, with sure answers that vary."""
    notes = [(str(number), "A", f"note {number}\r\nand more", f"S{number}", "") for number in range(40)]
    exam = read_exam(write_exam(folder, notes=notes))
    answers = exam.notes.join(exam.rubric, on="case_num", maintain_order="left_right").select(
        *("note_key", "feature_key"),
        found=pl.int_range(pl.len()) % 3 > 0,
        spans=pl.lit([], SPANS),
        confidence=0.99,
        needs_review=False,
    )
    return replace(sheet, exam=exam, answers=answers)


def audit(log, scored, notes=40, wrong=(), source="blind"):
    """Marks that agree with the model, but for the rows of its answers in `wrong`."""
    for row, (note, item, found, *_) in enumerate(scored.answers.head(2 * notes).iter_rows()):
        found ^= row in wrong
        log.add(note, [Mark(item, found, None if found else [])], source, "marker", "7")


def refusal(scored, log, out):
    before = files_of(out)
    with pytest.raises(InputError, match="not made final") as error:
        publish(scored, log, out, DEAN)
    assert files_of(out) == before
    return str(error.value)


def test_good_agreement_is_recorded_and_needs_no_reason(cohort, folder, log, out):
    audit(log, cohort, wrong=[0, 2])  # 2 points too few on one note, and 2 too many on the next
    publish(cohort, log, out, DEAN)
    final = read_record(out)["final"]
    evidence = final["evidence"]
    assert (final["who"], final["overruled"], evidence["result"], evidence["notes"]) == ("dean", [], "pass", 40)
    assert (evidence["kappa"], evidence["mean_difference"]) == (pytest.approx(0.944, abs=1e-3), 0)
    assert json.loads(notescore("evaluate", folder, out, "--json").stdout)["verdict"] == evidence
    assert {"About": "Evidence", "These grades": evidence["summary"]} in worksheet(out, "About")
    assert len(read_table(out / "final/decisions.csv")) == 80 and len(read_table(out / "final/rubric.csv")) == 3
    assert (out / "final/model/model.safetensors").exists()


@pytest.mark.parametrize(
    ("marks", "objection"),
    [
        ({"notes": 0}, "has not been measured"),
        ({"notes": 9}, "there are 9"),
        ({"source": "review"}, "there are 0"),
        ({"wrong": range(1, 20, 2)}, "is not good enough.* kappa is 0.7"),
        ({"wrong": [2, 4, 8, 10]}, r"is not good enough.* kappa is 0.89.* off by \+0.20"),
    ],
)
def test_no_evidence_or_poor_evidence_needs_a_reason(cohort, log, out, marks, objection):
    audit(log, cohort, **marks)
    with pytest.raises(InputError, match=objection):
        publish(cohort, log, out, DEAN)
    assert not out.exists()
    publish(replace(cohort, reports=False), log, out, SignOff("dean", "deadline"))
    final = read_record(out)["final"]
    assert final["evidence"]["result"] != "pass" and final["overruled"] == [final["evidence"]["summary"]]


def test_marks_that_the_model_may_have_trained_on_are_no_evidence(cohort, log, out):
    audit(log, cohort)
    for trained_on in (cohort.exam.notes.select("note_key"), None):
        assert "there are 0" in refusal(replace(cohort, trained_on=trained_on), log, out)


def test_whatever_is_unfinished_or_left_out_is_named(sheet, folder, log, out):
    (folder / "incoming").mkdir()
    (folder / "incoming/late.csv").write_text("pn_num,case_num,pn_history\n9,Z,of no case\n", encoding="utf-8")
    os.utime(folder / "incoming/late.csv", (0, 0))
    decide(log, sheet.exam, "5", "1", "")
    decide(log, sheet.exam, "5", "1", "pain", "blind")
    sheet = sheet_of(folder)
    publish(sheet, log, out)
    assert "late.csv are left out" in text_of(out / "index.html")
    message = refusal(sheet, log, out)
    assert all(words in message for words in ("late.csv are left out", "5 items still await", "disagree on 1 items"))


def test_what_has_changed_since_the_review_is_named(cohort, log, out):
    audit(log, cohort)
    decide(log, cohort.exam, "39", "1", "")
    publish(cohort, log, out)
    fewer = replace(
        cohort, exam=replace(cohort.exam, notes=cohort.exam.notes.head(-1)), answers=cohort.answers.head(-2)
    )
    message = refusal(fewer, log, out)
    assert "1 of the notes scored" in message and "2 decisions no longer count" in message
    assert "2 decisions no longer count" in publish(fewer, log, out).remarks[0]


def test_final_does_not_put_another_cohort_in_place_of_the_one_reviewed(folder, sheet, log, out):
    autumn = [(pn_num, case, f"{text}.", *rest) for pn_num, case, text, *rest in NOTES]
    publish(sheet_of(write_exam(folder, notes=autumn)), log, out)
    before = files_of(out)
    with pytest.raises(InputError, match="5 of the 5 notes"):
        publish(sheet, log, out, SignOff("dean", "deadline"))
    assert files_of(out) == before


def test_other_line_ends_are_no_change(cohort, folder, log, out):
    audit(log, cohort)
    publish(cohort, log, out)
    notes = folder / "patient_notes.csv"
    notes.write_bytes(notes.read_bytes().replace(b"\r\n", b"\n"))
    exam = read_exam(folder)
    keys = pl.col("note_key").replace_strict(cohort.exam.notes["note_key"], exam.notes["note_key"])
    publish(replace(cohort, exam=exam, answers=cohort.answers.with_columns(keys)), log, out, DEAN)
    assert {item["decided_by"] for item in read_table(out / "items.csv")} == {"blind"}
