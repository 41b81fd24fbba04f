"""Several raters on one server."""

import http.client
import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import polars as pl
import pytest

from notescore_core.errors import InputError
from notescore_core.exam.decisions import by_pair, with_decisions
from notescore_core.exam.exam import PAIR, SPANS
from notescore_core.exam.reader import read_exam
from notescore_core.grades.scored import ModelUsed, Scored
from notescore_core.metrics.raters import between_raters, in_words
from notescore_core.reports.publishing import publish
from notescore_core.review.queues import audit_queue, review_queue, settling_queue
from tests.review.serving import answer, free_port, raters, reviewing
from tests.school.exams import decide, keys, notescore, read_table, write_exam, write_table

NAMES = ["Ada", "Ben", "Cy", "Di"]


def cohort(folder, cases, notes, items):
    """A scoring in which the model finds every even item, and is sure of nothing."""
    features = [
        (f"{case}{item:02}", case, f"item {item}", "1") for case in range(1, cases + 1) for item in range(items)
    ]
    exam = read_exam(write_exam(folder, [(n, n % cases + 1, f"note {n}", f"s{n}", "") for n in range(notes)], features))
    answers = exam.notes.join(exam.rubric, on="case_num").select(
        *PAIR,
        found=pl.col("feature_num").cast(int) % 2 == 0,
        spans=pl.lit([], SPANS),
        confidence=0.6,
        needs_review=True,
    )
    return Scored(
        exam, answers, ModelUsed("7", str(folder), False), "2025-01-01", exam.labels[["note_key"]], reports=False
    )


@pytest.mark.parametrize(("cases", "by", "whole"), [(4, "case", True), (3, "case", False), (1, "item", True)])
def test_work_is_dealt_evenly_and_no_two_raters_meet(folder, log, cases, by, whole):
    scored = cohort(folder, cases, 24, 4)
    team = raters(review_queue(scored, log), log, *NAMES, by=by)
    shares = [rater.finish(lambda *_: True) for rater in team]
    assert [len(share) for share in shares] == [24] * 4
    assert len({pair for share in shares for pair in share}) == 96
    assert (sum(len({item for _, item in share}) for share in shares) == 4 * cases) == whole
    assert team[0].get("progress")["team"] == dict.fromkeys(NAMES, 0)


def test_a_restart_deals_out_what_is_left(folder, log):
    scored = cohort(folder, 2, 8, 2)
    raters(review_queue(scored, log), log, "Ada", "Ben")[0].finish(lambda *_: True)
    progress = raters(review_queue(scored, log), log, "Ada", "Cy")[0].get("progress")
    assert (progress["asked"], progress["team"]) == (12, {"Ada": 4, "Cy": 4})


@pytest.mark.parametrize("servers", [1, 2])
def test_a_decision_on_what_has_changed_is_refused_whole(sheet, log, servers):
    queue = audit_queue(sheet.exam, None, 4, "7")
    ada, ben = raters(queue, log, "Ada", "Ben") if servers == 1 else (raters(queue, log, n)[0] for n in ("Ada", "Ben"))
    stale, left = ben.open(sheet.exam, "2"), sum(ben.get("progress")["team"].values())
    ada.decide(ada.open(sheet.exam, "2"), 1, True, [[11, 15]], "implied")
    rest_not_found = ben.post("decide", note=stale["key"], marks=[answer(item, False) for item in stale["items"]])
    assert rest_not_found.status_code == 409 and "(Ada)" in rest_not_found.json["error"]
    assert log.current()["who", "found", "comment"].rows() == [("Ada", True, "implied")]

    fresh = ben.open(sheet.exam, "2")
    assert sum(fresh["progress"]["team"].values()) == left - 1
    assert fresh["items"][1]["opinions"][0]["comment"] == "implied"
    assert ben.decide(fresh, 1, False).status_code == 200


def test_double_marking_is_blind_measured_and_settled(folder, log):
    scored = cohort(folder, 1, 20, 4)
    exam, queue = scored.exam, audit_queue(scored.exam, scored.trained_on, 12, "7", double=True)

    def like_the_model(view, item):
        assert not item["opinions"] and item["found"] is None
        return int(item["text"][-1]) % 2 == 0

    ada, ben = raters(queue, log, "Ada", "Ben")
    first = ada.finish(like_the_model)
    ada, ben = raters(queue, log, "Ada", "Ben")  # after a restart
    assert ben.finish(lambda view, item: like_the_model(view, item) or item["text"] == "item 1") == first
    assert set(log.on(exam)["who"]) == {"Ada"}  # the second mark replaces nothing

    figures = between_raters(exam, log, scored.answers, scored.trained_on)
    assert (figures["pairs"], figures["disagreements"]) == (48, 12)
    assert (figures["kappa"]["value"], figures["model_kappa"]["value"]) == (0.5, 0.75)
    assert "raters is 0.50" in in_words(figures) and "a rater, 0.75" in in_words(figures)

    (cy,) = raters(settling_queue(exam, log), log, "Cy")
    shown = cy.get("waiting")["items"][1]
    assert [(each["who"], each["found"]) for each in shown["opinions"]] == [("Ada", False), ("Ben", True)]
    assert len(cy.finish(lambda *_: True)) == 12
    assert log.disputed(exam).is_empty()
    assert with_decisions(exam, log.path).independent_labels["found"].sum() == 36
    assert between_raters(exam, log, scored.answers, scored.trained_on) == figures


def test_each_note_of_a_double_sample_goes_to_two_of_the_raters(folder, log):
    queue = audit_queue(cohort(folder, 2, 20, 1).exam, None, 12, None, double=True)
    assert [len(rater.finish(lambda *_: True)) for rater in raters(queue, log, *NAMES)] == [6] * 4
    partners = [frozenset(decision.who for decision in pair) for pair in by_pair(log.made()).values()]
    assert {len(two) for two in partners} == {2} and len(set(partners)) > 2


def test_raters_in_a_marks_file_are_measured_and_settled_the_same_way(folder, log):
    marks = {("2", "1"): "yy", ("2", "2"): "yn", ("5", "1"): "yy", ("5", "2"): "nn"}
    rows = [(*pair, *mark) for pair, two in marks.items() for mark in zip(NAMES, two, strict=False)]
    write_table(folder / "train.csv", "pn_num,feature_num,rater,found", rows)
    exam = read_exam(folder)
    assert between_raters(exam, log)["kappa"]["value"] == 0.5
    (cy,) = raters(settling_queue(exam, log), log, "Cy")
    assert [each["who"] for each in cy.get("waiting")["items"][1]["opinions"]] == [
        "Ada, marks file",
        "Ben, marks file",
    ]
    assert cy.finish(lambda *_: False) == [keys(exam, "2", "2")]
    assert with_decisions(exam, log.path).disputed.is_empty()
    with pytest.raises(InputError, match="nothing to settle"):
        settling_queue(exam, log)


def test_settling_an_appeal_against_an_audit_mark_leaves_the_audit_as_it_was(sheet, log):
    decide(log, sheet.exam, "2", "2", "only")
    decide(log, sheet.exam, "2", "2", "", "blind")
    raters(settling_queue(sheet.exam, log), log, "Cy")[0].finish(lambda *_: True)
    assert log.on(sheet.exam)["who", "source"].rows() == [("Cy", "review")]
    assert log.on(sheet.exam, "blind")["found"].to_list() == [False]


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ("--double", "--audit N"),
        ("--rater Ada --rater Ada", "name of their own"),
        ("--url https://127.0.0.1/", "--port"),
        ("--url http://127.0.0.1/ --port 1", "HTTPS"),
    ],
)
def test_options_that_cannot_work_are_refused(folder, options, remedy):
    with pytest.raises(InputError, match=remedy):
        notescore("review", folder, *options.split())


def test_four_raters_make_2000_decisions_through_a_kill_and_none_is_lost_or_overwritten_unseen(folder, log, out):
    scored, port = cohort(folder, 3, 225, 8), free_port()
    publish(scored, log, out)
    contested = scored.exam.notes["note_key"][0]
    saved, sent, refused, halfway = {}, set(), [], threading.Event()

    def work(link):
        """Does its share, and now and then changes a note that all four fight over. Comments say what was seen."""
        rng, address, deadline = random.Random(links.index(link)), urlsplit(link), time.monotonic() + 600
        connection = http.client.HTTPConnection(address.netloc, timeout=120)

        def call(path, body=None):
            headers = {"X-Token": address.fragment, "Content-Type": "application/json"}
            connection.request("POST" if body else "GET", f"/api/{path}", body and json.dumps(body), headers)
            response = connection.getresponse()
            return response.status, json.load(response)

        view = fought = None
        while view is None or view["progress"]["waiting"] or len(saved) < 2000:
            assert time.monotonic() < deadline
            try:
                if not (view and any(item["waiting"] for item in view["items"])):
                    view = call("waiting")[1]
                if fighting := rng.random() < 0.15 or not view["progress"]["waiting"]:
                    fought = fought or call(f"notes/{contested}")[1]
                note = fought if fighting else view
                item = rng.choice(note["items"] if fighting else [item for item in note["items"] if item["waiting"]])
                found, seen = rng.random() < 0.5, [opinion["id"] for opinion in item["opinions"]]
                sent.add(comment := json.dumps([rng.random(), seen]))
                status, reply = call("decide", {"note": note["key"], "marks": [answer(item, found, None, comment)]})
            except (OSError, http.client.HTTPException):
                connection.close()
                time.sleep(0.1)
                continue
            if status == 200:
                saved[reply["action"]] = note["key"], item["key"], found, NAMES[links.index(link)]
            else:
                refused.append(status)
            view, fought = (view, reply.get("view")) if fighting else (reply.get("view"), fought)
            if len(saved) >= 1000:
                halfway.set()

    with ThreadPoolExecutor(4) as pool:
        with reviewing(folder, out, "--port", port, names=NAMES) as (_, links):
            working = [pool.submit(work, link) for link in links]
            assert halfway.wait(600)
        with reviewing(folder, out, "--port", port, names=NAMES) as (server, same_links):
            assert same_links == links
            for rater in working:
                rater.result()
            server.terminate()
            assert server.wait() == 0

    made = log.made()
    logged = {each.action: (each.note_key, each.feature_key, each.found, each.who) for each in made}
    assert len(saved) >= 2000 and saved.items() <= logged.items()
    assert len(logged) - len(saved) <= 4 and {each.comment for each in made} <= sent  # saved as the server died
    assert len(refused) > 20 and set(refused) == {409}
    for history in by_pair(made).values():
        assert [json.loads(each.comment)[1] for each in history] == [[], *([each.id] for each in history[:-1])]
    graded = read_table(out / "items.csv")
    assert {row["decided_by"] for row in graded} == {"review"}
    assert sum(float(row["points"]) for row in graded) == log.current()["found"].sum()
