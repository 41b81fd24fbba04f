import pytest

from notescore_core.errors import InputError
from notescore_core.exam.decisions import Decisions, Mark
from notescore_core.exam.reader import read_exam
from notescore_core.reports.publishing import SignOff, publish
from notescore_core.review.desk import Desk
from notescore_core.review.queues import audit_queue, marking_queue, review_queue
from notescore_core.review.refresher import Refresher
from notescore_core.review.server import create_app
from tests.school.exams import decide, keys, sheet_of, write_exam

TOKEN = {"X-Token": "secret"}


@pytest.fixture
def client(sheet, log):
    return create_app(Desk(review_queue(sheet, log), log, "marker"), "secret").test_client()


def decision(sheet, pair=("2", "2"), spans=((0, 5),), note=None):
    key, feature = keys(sheet.exam, *pair)
    return {"note": note or key, "marks": [{"feature_key": feature, "found": True, "spans": spans}]}


def test_the_least_sure_come_first_and_every_note_can_be_reached(sheet, log):
    assert review_queue(sheet, log).exam.notes["pn_num"].to_list() == ["1", "2", "3", "4", "5"]
    decide(log, sheet.exam, "1", "1", "")
    decide(log, sheet.exam, "1", "2", "")
    desk = Desk(review_queue(sheet, log), log, "marker")
    assert desk.progress() == {"asked": 5, "waiting": 3}
    assert [desk.view(key)["pn_num"] for key in (desk.next_waiting(None), desk.find("005", None))] == ["2", "5"]
    first = desk.find("ANA", None)
    assert [desk.view(key)["pn_num"] for key in (first, desk.find("an", first))] == ["3", "1"]


@pytest.mark.parametrize(
    "headers", [{}, {"X-Token": "wröng"}, TOKEN | {"Origin": "https://example.org"}, TOKEN | {"Host": "example.org"}]
)
def test_other_sites_can_neither_read_nor_change(client, sheet, log, headers):
    assert client.get("/api/waiting", headers=TOKEN).status_code == 200
    assert client.get("/api/waiting", headers=headers).status_code in (400, 403)
    assert client.post("/api/decide", json=decision(sheet), headers=headers).status_code in (400, 403)
    assert log.revision() == 0


def test_impossible_decisions_are_refused_and_possible_ones_tidied(client, sheet, log):
    other_case = decision(sheet, ("2", "3"))
    for body in (
        decision(sheet, spans=[[0, 99]]),
        decision(sheet, spans=[[3, 3]]),
        decision(sheet, note="x"),
        other_case,
        {},
    ):
        assert client.post("/api/decide", json=body, headers=TOKEN).status_code == 400
    client.post("/api/decide", json=decision(sheet, spans=[[11, 15], [0, 5], [2, 7]]), headers=TOKEN)
    assert log.current().select("spans", "source", "who", "model").rows() == [
        ([[0, 7], [11, 15]], "review", "marker", "7")
    ]


def test_an_audit_shows_nothing_of_the_model_and_draws_only_notes_that_did_not_train(folder, log):
    sheet = sheet_of(folder, trained_on=["1"])
    with pytest.raises(InputError, match="more than the 3"):
        audit_queue(sheet.exam, sheet.trained_on, 4, "7")
    queue = audit_queue(sheet.exam, sheet.trained_on, 3, "7")
    assert set(queue.exam.notes["pn_num"]) == {"2", "3", "5"}
    assert audit_queue(sheet.exam, sheet.trained_on, 2, "7").exam.notes.equals(queue.exam.notes.head(2))

    decide(log, sheet.exam, "2", "1", "chest pain")  # a review, which echoes the model
    desk, (note, feature) = Desk(queue, log, "marker"), keys(sheet.exam, "2", "1")
    view = desk.view(note)
    assert view["details"] == []
    assert {(item["found"], item["spans"], item["confidence"]) for item in view["items"]} == {(None, None, None)}
    desk.decide(note, [Mark(feature, True, None)])
    assert log.current("blind")["spans"].to_list() == [None]


def test_marking_resumes_and_skips_what_the_labels_file_has(folder, log):
    exam = read_exam(write_exam(folder, labels=[("2", "1", "0 10"), ("2", "2", "[]")]))
    decide(log, exam, "5", "1", "chest pain", "blind")
    desk = Desk(marking_queue(exam, log), log, "marker")
    assert set(desk.queue.exam.notes["pn_num"]) == {"1", "3", "5"}
    assert [item["waiting"] for item in desk.view(desk.next_waiting(None))["items"]] == [False, True]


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
