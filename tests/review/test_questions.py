"""Review by item, through the page's calls."""

import polars as pl
import pytest

from benchmarks.sitting import reply
from notescore_core.exam.decisions import with_decisions
from notescore_core.exam.reader import read_exam
from notescore_core.review.queues import live_queue, marking_queue
from notescore_core.scoring.live.grader import LiveGrader
from tests.review.serving import raters
from tests.school.exams import keys, write_exam, write_table

ITEMS = [("1", "A", "Chest pain", "1"), ("2", "A", "Fever", "1")]
NOTES = [
    (n, "A", f"Seen in bay {n}. Has chest pain. {'Fever' if n % 2 else 'Rash'} today.", f"s{n}", "") for n in range(40)
]


@pytest.fixture
def exam(folder):
    return read_exam(write_exam(folder, NOTES, ITEMS))


def sitting(exam, log, *names, by="case"):
    return raters(live_queue(exam, LiveGrader(exam, None)), log, *names, by=by)


def answer(rater, question, found, **more):
    marks = [
        {"note": each["key"], "found": found, "spans": each.get("span") and [each["span"]]}
        for each in question["members"]
    ]
    return rater.post("answer", **{"item": question["item"]["key"], "blind": question["blind"], "marks": marks} | more)


def until(rater, wanted, **asking):
    """Says yes to each question, up to the first that is wanted."""
    while not wanted(question := rater.post("question", **asking).json["question"]):
        assert answer(rater, question, True).status_code == 200
    return question


def is_group(question):
    return len(question["members"]) > 1


def pairs(question):
    return {(member["key"], question["item"]["key"]) for member in question["members"]}


def test_a_group_is_one_decision_that_trains_but_never_measures_and_is_undone_whole(exam, log):
    (ada,) = sitting(exam, log, "Ada")
    group, before = until(ada, is_group), ada.get("progress")["figures"]
    earlier = len(log.made())
    view = answer(ada, group, True).json["view"]
    made = log.made()[earlier:]
    assert {(each.note_key, each.feature_key) for each in made} == pairs(group)
    assert {(each.action, each.source, each.model) for each in made} == {(view["last"]["action"], "review", "live")}
    assert view["last"]["summary"] == f"{len(made)} notes: found · {group['item']['text']}"
    assert not pairs(view["question"]) & pairs(group)
    figures = view["progress"]["figures"]
    assert (figures["marked"], figures["checked"]) == (before["marked"] + len(made), before["checked"])

    ada.post("undo", action=view["last"]["action"])
    assert ada.post("question").json["question"] == group and ada.get("progress")["figures"] == before


def test_a_decision_changes_the_drafts_of_other_notes_as_a_restart_would(exam, log):
    def draft(rater):
        return next(item["confidence"] for item in rater.open(exam, "39")["items"] if item["text"] == "Fever")

    (ada,) = sitting(exam, log, "Ada")
    before = draft(ada)
    for pn_num in "135":
        ada.decide(ada.open(exam, pn_num), 1, False)
    assert before != draft(ada) == pytest.approx(draft(*sitting(exam, log, "Ada")))
    assert set(log.current()["source"]) == {"review"}


@pytest.mark.parametrize("by", ["case", "item"])
def test_no_two_raters_are_asked_about_one_pair_and_all_are_asked_in_the_end(exam, log, by):
    team = sitting(exam, log, "Ada", "Ben", "Cy", by=by)
    while questions := [(rater, asked) for rater in team if (asked := rater.post("question").json["question"])]:
        assert [answer(rater, asked, True).status_code for rater, asked in questions] == [200] * len(questions)
    assert len(log.made()) == log.current().height == 80 and set(log.current()["who"]) == {"Ada", "Ben", "Cy"}


def test_a_group_with_a_member_that_was_decided_meanwhile_is_refused_whole(exam, log):
    (ada,), (ben,) = sitting(exam, log, "Ada"), sitting(exam, log, "Ben")  # two servers
    group = until(ada, is_group)
    note = ben.get(f"notes/{group['members'][-1]['key']}")
    ben.decide(note, [item["key"] for item in note["items"]].index(group["item"]["key"]), False)
    revision, refused = log.revision(), answer(ada, group, True)
    assert refused.status_code == 409 and "Ben" in refused.json["error"] and log.revision() == revision
    assert answer(ada, group | {"item": {"key": "reworded"}}, True).status_code == 409
    outside = [{"note": group["members"][0]["key"], "found": True, "spans": [[0, 999]]}]
    assert answer(ada, group, True, marks=outside).status_code == 400
    assert answer(*raters(marking_queue(exam, log), log, "Ada"), group, True).status_code == 409


def test_a_blind_check_shows_no_draft_and_counts_only_if_none_was_seen(exam, log):
    (ada,) = sitting(exam, log, "Ada")
    check = until(ada, lambda question: question["blind"])
    (member,) = check["members"]
    assert check.keys() == {"blind", "item", "members"} and member.keys() == {"key", "text", "sections", "title"}
    assert ada.post("question", passing=True).json["question"] == check
    reply = answer(ada, check, True).json
    assert reply["view"]["progress"]["figures"]["checked"] == 1
    assert with_decisions(exam, log.path).independent_labels["note_key"].to_list() == [member["key"]]

    ada.post("undo", action=reply["action"])
    ada.get(f"notes/{member['key']}")
    assert answer(ada, check, True).status_code == 409
    assert pairs(ada.post("question").json["question"]) != pairs(check)


def test_a_rater_can_stay_on_an_item_and_put_a_group_off(exam, log):
    (ada,) = sitting(exam, log, "Ada")
    for item in exam.rubric["feature_key"]:
        first = until(ada, lambda question: not question["blind"], stay_on=item)
        second = ada.post("question", stay_on=item, passing=True).json["question"]
        assert first["item"]["key"] == second["item"]["key"] == item and not pairs(first) & pairs(second)


def test_what_raters_in_the_marks_file_dispute_is_left_for_settling(folder, exam, log):
    write_table(folder / "train.csv", "pn_num,feature_num,rater,found", [(1, 1, "Cy", "yes"), (1, 1, "Di", "no")])
    exam = read_exam(folder)
    until(*sitting(exam, log, "Ada"), lambda question: question is None)
    assert log.current().height == 79 and log.disputed(exam).rows() == [keys(exam, "1", "1")]


def test_the_benchmark_counts_members_taken_out_and_words_selected():
    members = [{"key": key, "span": [0, 5]} for key in "abcd"]
    truth = {"a": (True, [[3, 9]]), "b": (True, [[0, 2]]), "c": (True, [[5, 9]]), "d": (False, [])}
    question = {"item": {"key": "x"}, "blind": False, "members": members}
    sent, cost = reply(question, {(note, "x"): mark for note, mark in truth.items()})
    assert cost == 3 and pl.DataFrame(sent["marks"])["spans"].to_list() == [[[0, 5]], [[0, 5]], [[5, 9]], None]
