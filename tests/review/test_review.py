import sqlite3
import time
from contextlib import closing
from dataclasses import replace

import polars as pl
import pytest

from notescore_core.errors import InputError
from notescore_core.exam.decisions import Decisions
from notescore_core.exam.reader import read_exam
from notescore_core.grades.scored import Scored
from notescore_core.grades.sign_off import SignOff
from notescore_core.reports.publishing import publish
from notescore_core.review.queues import audit_queue, marking_queue, review_queue
from notescore_core.review.refresher import Refresher
from notescore_core.review.server import create_app
from notescore_core.review.sitting import Sitting
from tests.review.serving import Rater, answer, raters
from tests.school.exams import NOTES, decide, read_table, sheet_of, write_exam, write_table


@pytest.fixture
def marker(sheet, log):
    return raters(review_queue(sheet, log), log, "marker")[0]


def ids(queue):
    names = dict(queue.exam.notes["note_key", "pn_num"].rows())
    return [names[key] for key in queue.notes]


def test_the_least_sure_come_first_and_every_note_can_be_reached(sheet, log):
    assert ids(review_queue(sheet, log)) == ["1", "2", "3", "4", "5"]
    decide(log, sheet.exam, "1", "1", "")
    decide(log, sheet.exam, "1", "2", "")
    (marker,) = raters(review_queue(sheet, log), log, "marker")
    view = marker.get("waiting")
    assert (view["title"], view["progress"]["asked"], view["progress"]["waiting"]) == ("Note 2 · case A", 5, 3)
    assert marker.open(sheet.exam, "5")["points"] == 2


def test_search_finds_names_as_people_type_them(folder, log):
    people = [("7", "12", "Anna", "Fraser"), ("8", "007", "José", "García"), ("9", "70", "Sean", "O’Neil")]
    rows = [(*person, "A", "chest pain") for person in people]
    write_table(folder / "patient_notes.csv", "pn_num,student,Given,Family,case_num,pn_history", rows)
    queue = marking_queue(read_exam(folder), log)
    (marker,), (blind,) = raters(replace(queue, task="review"), log, "marker"), raters(queue, log, "marker")
    assert marker.find("7") == ["7", "8", "9"]  # the note, the student, and one who merely has a 7
    expected = {"Anna Fraser": "7", "fraser, anna": "7", "jose Garcia": "8", "O'Neil": "9", "oneil": "9", "O Neil": "9"}
    assert {query: marker.find(query) for query in expected} == {query: [note] for query, note in expected.items()}
    assert marker.find("Anna Garcia") == marker.find(" ") == []
    assert (blind.find("Anna"), blind.find("007")) == ([], ["7"])


@pytest.mark.parametrize(
    "wrong", [{"X-Token": ""}, {"X-Token": "wröng"}, {"Origin": "https://example.org"}, {"Host": "example.org"}]
)
def test_other_sites_can_neither_read_nor_change(marker, log, wrong):
    view = marker.get("waiting")
    marker.headers |= wrong
    assert marker.get("waiting").keys() == {"error"}
    assert marker.decide(view, 0, True).status_code in (400, 403)
    assert log.revision() == 0


def test_impossible_decisions_are_refused_and_possible_ones_tidied(marker, sheet, log):
    view, other_case = marker.open(sheet.exam, "2"), marker.open(sheet.exam, "3")["items"][0]
    for refused in (
        marker.decide(view, 1, True, [[0, 99]]),
        marker.decide(view, 1, True, [[3, 3]]),
        marker.decide(view, 1, True, None, "long" * 600),
        marker.decide(view | {"key": "x"}, 1, True),
        marker.post("decide", note=view["key"], marks=[answer(other_case, True)]),
        marker.post("decide"),
    ):
        assert refused.status_code in (400, 409)
    marker.decide(view, 1, True, [[11, 15], [0, 5], [2, 7]])
    assert log.current()["spans", "source", "who", "model"].rows() == [([[0, 7], [11, 15]], "review", "marker", "7")]


def test_an_item_shows_its_reason_guidance_and_plain_wording_and_the_note_its_points_under_the_rules(sheet, log):
    rules = {"group": pl.lit("pain"), "group_max": 2.25, "guidance": pl.lit("Accept: angina")}
    rubric = sheet.exam.rubric.with_columns(
        pl.col("feature_text").str.replace("Lightheaded", "Dizzy-OR-faint"), **rules
    )
    answers = sheet.answers.with_columns(reason=pl.lit("The note denies it"))
    sheet = replace(sheet, exam=replace(sheet.exam, rubric=rubric), answers=answers)
    view = raters(review_queue(sheet, log), log, "marker")[0].open(sheet.exam, "2")
    shown = [view["items"][1][name] for name in ("text", "reason", "guidance")]
    assert shown == ["Dizzy or faint", "The note denies it", "Accept: angina"]
    assert (view["points"], view["max_points"]) == (2.25, 2.25)
    blind = raters(audit_queue(sheet.exam, None, 4, "7"), log, "marker")[0].open(sheet.exam, "2")
    assert "denies" not in str(blind) and "angina" in str(blind)


def test_an_audit_shows_nothing_of_model_or_student_and_draws_only_notes_that_did_not_train(folder, log):
    sheet = sheet_of(folder, trained_on=["1"])
    with pytest.raises(InputError, match="more than the 3"):
        audit_queue(sheet.exam, sheet.trained_on, 4, "7")
    queue = audit_queue(sheet.exam, sheet.trained_on, 3, "7")
    assert set(ids(queue)) == {"2", "3", "5"}
    assert audit_queue(sheet.exam, sheet.trained_on, 2, "7").notes == queue.notes[:2]

    decide(log, sheet.exam, "2", "1", "chest pain")  # a review, which echoes the model
    (marker,) = raters(queue, log, "marker")
    view = marker.open(sheet.exam, "2")
    assert view["details"] == [] and "of the sample" in view["title"]
    assert {(item["found"], item["spans"], item["confidence"]) for item in view["items"]} == {(None, None, None)}
    assert marker.post("find", query="Bo").status_code == 400
    marker.decide(view, 0, True)
    assert log.current("blind")["spans"].to_list() == [None]


def test_a_page_left_open_on_the_models_answer_cannot_save_a_blind_mark(marker, sheet, log):
    view = marker.open(sheet.exam, "2")
    (restarted,) = raters(audit_queue(sheet.exam, None, 4, "7"), log, "marker")
    assert restarted.decide(view, 0, True).status_code == 409


def test_marking_resumes_and_skips_what_the_marks_file_has(folder, log):
    exam = read_exam(write_exam(folder, labels=[("2", "1", "0 10"), ("2", "2", "[]")]))
    decide(log, exam, "5", "1", "chest pain", "blind")
    queue = marking_queue(exam, log)
    assert set(ids(queue)) == {"1", "3", "5"}
    assert [item["waiting"] for item in raters(queue, log, "marker")[0].get("waiting")["items"]] == [False, True]


def test_recent_decisions_outlast_the_server_and_only_their_rater_undoes_them(marker, sheet, log):
    for index in (0, 1):
        marker.decide(marker.open(sheet.exam, "1"), index, False)
    marker, other = raters(review_queue(sheet, log), log, "marker", "other")
    newer, older = marker.get("recent")["recent"]
    assert (newer["summary"], other.get("recent")["recent"]) == ("Note 1 · case A: not found · Lightheaded", [])
    assert other.post("undo", note=older["note"], action=older["action"]).status_code == 409
    view = marker.post("undo", note=older["note"], action=older["action"]).json
    assert [item["waiting"] for item in view["items"]] == [True, False] and view["last"] == newer


def test_a_log_removed_under_the_server_is_an_error(marker, sheet, log):
    marker.decide(marker.get("waiting"), 0, False)
    log.path.unlink()
    assert "removed or replaced" in marker.get("waiting")["error"]


def test_grades_are_not_refreshed_from_a_home_that_lacks_their_decisions(sheet, log, out, tmp_path):
    decide(log, sheet.exam, "2", "2", "")
    publish(sheet, log, out)
    with pytest.raises(InputError, match="--home"):
        Refresher(Decisions(tmp_path / "other.sqlite"), out, print)


def test_grades_made_final_while_the_page_is_open_are_not_called_up_to_date(sheet, log, out):
    publish(sheet, log, out)
    with Refresher(log, out, print) as refresher:
        publish(sheet, log, out, SignOff("dean", "deadline"))
        decide(log, sheet.exam, "2", "2", "")
    assert refresher.state == "frozen"
    assert [row["pn_num"] for row in read_table(out / "changes.csv")] == ["2"]


def test_an_open_page_follows_a_folder_that_is_scored_again(folder, sheet, log, out):
    publish(sheet, log, out)
    files = Refresher(log, out, print)
    sitting = Sitting(lambda: review_queue(Scored.load(out), log), log, ["marker"], scoring=files.scoring)
    marker = Rater(create_app(sitting, {"marker": "token"}, lambda: files.state).test_client(), "token")
    view = marker.decide(marker.open(sheet.exam, "2"), 0, False).json["view"]
    assert view["progress"]["exports"] == "updating"

    write_exam(folder, notes=[NOTES[0], ("2", "A", "chest pain only, corrected", "Bo", "south"), *NOTES[2:]])
    again = sheet_of(folder, scored_at="2025-01-02")
    publish(again, log, out)
    assert marker.decide(view, 1, False).status_code == 409
    assert "files lack 1 earlier" in marker.get("progress")["notice"]
    assert marker.open(again.exam, "2")["text"].endswith("corrected")


def test_the_files_catch_up_after_the_log_was_locked_for_too_long(sheet, log, out, monkeypatch):
    def until(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    monkeypatch.setattr("notescore_core.exam.decisions.LOCK_WAIT", 0.05)
    monkeypatch.setattr("notescore_core.review.refresher.PAUSE", 0.02)
    decide(log, sheet.exam, "1", "1", "")
    publish(replace(sheet, reports=False), log, out)
    told = []
    with Refresher(log, out, told.append) as refresher:
        with closing(sqlite3.connect(log.path)) as other:
            other.execute("BEGIN EXCLUSIVE")
            until(lambda: told)
        decide(log, sheet.exam, "2", "1", "")
        until(lambda: refresher.state == "current")
        assert "locked" in told[0] and read_table(out / "items.csv")[2]["decided_by"] == "review"
