"""The real command, driven through real browsers."""

import os
import random
import re
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import openpyxl
import pytest

from notescore_core.exam.exam import PAIR
from notescore_core.exam.reader import read_exam
from notescore_core.reports.publishing import publish
from notescore_pipeline import analysis
from tests.analysis.experiments import awkward_experiment
from tests.review.browsers import Page, start
from tests.review.serving import free_port, reviewing
from tests.school.exams import NOTES, SCRIPT, decide, keys, notescore, read_table, span_of, write_exam, write_table

CURRENT = '[aria-selected="true"]'


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    with start(request.param) as driver:
        yield driver


@pytest.fixture(autouse=True)
def no_errors_and_no_windows_left(browser):
    first, errors = browser.current_window_handle, []
    handler = browser.script.add_javascript_error_handler(errors.append)
    yield
    browser.script.remove_javascript_error_handler(handler)
    for window in set(browser.window_handles) - {first}:
        browser.switch_to.window(window)
        browser.close()
    browser.switch_to.window(first)
    assert not errors


def spans_of(log, exam, *pair):
    note, feature = keys(exam, *pair)
    return [tuple(span) for span in log.current().filter(note_key=note, feature_key=feature)["spans"].to_list()[0]]


def test_keyboard_decisions_survive_a_kill_at_the_right_offsets(browser, folder, sheet, log, out):
    publish(sheet, log, out)
    with reviewing(folder, out) as (server, (link,)):
        page = Page(browser, link)
        page.expect(CURRENT, "Lightheaded")  # the least sure of all
        # Reject "not found", go down two lines and select past both emoji and both CRLFs; then accept the next item.
        page.press("r Down Down Shift+Right Space Right Right Shift+Right Enter a")
        page.expect("#title", "Note 2")
        page.press("a u r")
        page.expect("#saved", "Saved: not found")
        page.expect("#note", SCRIPT)
        assert page.js("document.title !== 'run' && !$('main script')")
        assert page.js("performance.getEntriesByType('resource').every(({ name }) => name.startsWith(origin))")
        server.kill()
        server.wait()
        page.press("a")
        page.expect("#problem", "not saved")

    assert spans_of(log, sheet.exam, "1", "2") == [span_of("1", "felt like"), span_of("1", "passing out")]
    assert spans_of(log, sheet.exam, "1", "1") == [span_of("1", "chest pain")]
    assert spans_of(log, sheet.exam, "2", "2") == []
    assert log.current().select("who", "model", "source").rows() == [("marker", "7", "review")] * 3

    with reviewing(folder, out) as (server, (link,)):
        page = Page(browser, link)
        page.expect("#left", "2 of 5")
        page.expect("#exports", "up to date")
        assert read_table(out / "items.csv")[1]["evidence"] == "felt like ... passing out"
        page.press("h")
        page.click("#history li:nth-child(2) button", "Undo")  # made before the kill
        page.expect("#saved", "Undone: Note 1 · case A: found · Chest pain")
        if sys.platform != "win32":  # where terminating is killing
            server.terminate()
            assert server.wait() == 0
            assert [row["pending"] for row in read_table(out / "totals.csv")] == ["1", "0", "1", "1", "0"]


def test_nothing_is_decided_by_accident(browser, folder, sheet, log, out):
    publish(sheet, log, out)
    with reviewing(folder, out) as (_, (link,)):
        page = Page(browser, link)
        page.press("/ a n a Enter Enter")
        page.expect("#title", "Note 3")
        page.press("n a n Escape Left Left")
        page.click("#note span", "pain")  # to leave the box, not to select a word
        assert log.revision() == 0 and page.js("$('#selecting').hidden")

        page.drag("felt", "like")  # from the middle of one word to the middle of the other
        page.click("#items li", "Chest pain")
        page.drag("with", "pain")
        page.click("button", "Save these words")
        assert spans_of(log, sheet.exam, "1", "1") == [span_of("1", "with chest pain")]

        with closing(sqlite3.connect(log.path)) as other:  # a slow save
            other.execute("BEGIN IMMEDIATE")
            page.press("a a n a", wait=False)
        page.expect("#title", "Note 2")
        page.settle()
        assert log.revision() == 2

        for clicks in (2, 3):  # as the second and third of a brisk series
            page.js(f"$('.primary').dispatchEvent(new MouseEvent('click', {{ bubbles: true, detail: {clicks} }}))")
            page.settle()
        assert log.revision() == 4


@contextmanager
def documented_proxy(scratch, port):
    """nginx as the manual sets it up, on loopback with a certificate of its own. Yields its address."""
    if not shutil.which("nginx"):
        pytest.skip("nginx is not on PATH")
    manual, front = (Path(__file__).parents[2] / "docs" / "review.md").read_text(encoding="utf-8"), free_port()
    site = re.search(r"```nginx\n(.*?)```", manual, re.DOTALL)[1]
    site = re.sub(r"443|8750|/etc/ssl", lambda m: {"443": f"127.0.0.1:{front}", "8750": str(port)}.get(m[0], "."), site)
    temporary = "".join(f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    settings = f"daemon off; master_process off; pid pid; events {{}} http {{ access_log log; {temporary} {site} }}"
    (scratch / "nginx.conf").write_text(settings, encoding="utf-8")
    certificate = "req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout marking.key -out marking.crt"
    subprocess.run(["openssl", *certificate.split()], cwd=scratch, check=True, capture_output=True)
    with subprocess.Popen(["nginx", "-p", scratch, "-c", "nginx.conf", "-e", "stderr"]) as proxy:
        try:
            while not (scratch / "pid").exists():
                assert proxy.poll() is None
                time.sleep(0.02)
            yield f"https://127.0.0.1:{front}/osce/"
        finally:
            proxy.terminate()


def test_two_raters_meet_on_one_item_behind_an_https_proxy(browser, folder, sheet, log, out, tmp_path):
    publish(sheet, log, out)
    port = free_port()
    with (
        documented_proxy(tmp_path, port) as url,
        reviewing(folder, out, "--port", port, "--url", url, names=["Ada", "Ben"]) as (_, links),
    ):
        assert all(link.startswith(f"{url}#") for link in links)
        ada, ben = (Page(browser, link) for link in links)
        ben.expect("#title", "Note 3")
        ben.press("/ A n a Enter Escape Down")
        ben.expect(CURRENT, "for Ada")
        ada.press("c o k Escape f")
        ben.expect("#team", "Ada 2")
        ben.press("n")
        ben.expect("#problem", "“Lightheaded” has changed since it was shown (Ada)")
        ben.expect(CURRENT, "Ada: ok")
        assert log.current()["who", "found", "comment"].rows() == [("Ada", True, "ok")]
        ben.press("n")
        assert log.current()["who", "found"].rows() == [("Ben", False)]
    logged = (tmp_path / "log").read_text(encoding="utf-8")
    assert "api/find" in logged and not any(secret in logged for secret in ("Ana", links[0].split("#")[1]))


def test_sections_have_headings_that_move_no_offset_and_guidance_is_shown(browser, folder, log):
    write_table(folder / "features.csv", "feature_num,case_num,feature_text,Guidance", [("1", "A", "ECG", SCRIPT)])
    write_table(folder / "patient_notes.csv", "pn_num,case_num,History,Plan", [("1", "A", "chest pain", "get an ECG")])
    (folder / "exam.toml").write_text('[notes]\npn_history = ["History", "Plan"]', encoding="utf-8")
    with reviewing(folder, "--blind") as (_, (link,)):
        page = Page(browser, link)
        assert page.js("[...document.querySelectorAll('#note h2')].map((each) => each.textContent)") == [
            "History",
            "Plan",
        ]
        page.expect(CURRENT, SCRIPT)
        page.drag("get", "ECG")
        page.press("Enter")
    exam = read_exam(folder)
    assert [exam.notes["pn_history"].item()[start:end] for start, end in spans_of(log, exam, "1", "1")] == [
        "get an ECG"
    ]


def test_a_finger_marks_a_long_note_scrolled_down_on_a_phone(browser, folder, log):
    text = "Nothing else was of note. " * 90 + "Sudden retrosternal ache, and felt very woozy."
    exam = read_exam(write_exam(folder, notes=[("1", "A", text, *NOTES[0][3:])]))
    with reviewing(folder, "--blind") as (_, (link,)):
        page = Page(browser, link, 390, 720)
        page.js("$('#note').scrollTop = 1e6")
        scrolled = page.js("$('#note').scrollTop")
        assert scrolled > 1000 and page.js("document.documentElement.scrollWidth") == 390
        frame = page.js("$('#note').getBoundingClientRect().toJSON()")
        page.click("button", "Select words", "touch")
        page.click("#note span", "Sudden", "touch")
        page.click("#note span", "ache", "touch")
        assert page.js("$('#note').scrollTop") == scrolled
        parts = page.js("['#note', '#items', 'footer'].map((each) => $(each).getBoundingClientRect().toJSON())")
        assert parts[0] == frame
        edges = [part[edge] for part in parts for edge in ("top", "bottom")]
        assert edges == sorted(edges) and edges[-1] <= 720 and min(part["height"] for part in parts) > 80
        page.click("button", "Save these words", "touch")
        page.expect(CURRENT, "Lightheaded")
        assert page.js("$('#note').scrollTop") == scrolled
        page.drag("very", "woozy", "touch")
        page.click("button", "Save these words", "touch")
        page.expect("#finished", "notescore run")
    quoted = [[text[start:end] for start, end in spans_of(log, exam, "1", item)] for item in "12"]
    assert quoted == [["Sudden retrosternal ache"], ["very woozy"]]
    assert log.current().select("source", "model").rows() == [("blind", None)] * 2


PHRASES = {  # by item, the ways in which a note has it, and then those in which it has not
    "Chest pain": (["Has chest pain", "Crushing chest pain"], ["Denies chest pain", "Has a rash"]),
    "Fever": (["Fever today", "Is pyrexial"], ["No fever", "Sleeps well"]),
}


def write_spreadsheets(folder, students):
    """Returns by each note's text its student, and the items that it has."""
    rng, notes = random.Random(0), {}
    for seat in range(students):
        has = {item for item in PHRASES if rng.random() < 0.6}
        said = [rng.choice(ways[item not in has]) for item, ways in PHRASES.items()]
        notes[f"😀 Bay {seat}. {'. '.join(said)}. {SCRIPT}"] = f"S{seat}", has
    tables = {
        "rubric": [("Station", "Item", "Description"), *(("A", *each) for each in enumerate(PHRASES, 1))],
        "notes": [("Student", "Station", "Note"), *((student, "A", text) for text, (student, _) in notes.items())],
    }
    folder.mkdir()
    for name, rows in tables.items():
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(folder / f"{name}.xlsx")
    return notes


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_a_whole_sitting_takes_spreadsheets_to_final_grades_without_torch(browser, tmp_path, monkeypatch):
    folder, out = tmp_path / "osce", tmp_path / "grades"
    notes = write_spreadsheets(folder, 60)
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')", encoding="utf-8")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with reviewing(folder) as (server, (link,)):
        page = Page(browser, link)
        page.expect("#left", "not measured")
        while page.js("$('#finished').hidden"):
            item, text = page.js("[$('#wording').textContent, $('#note').textContent]")
            sentences = page.js("[...document.querySelectorAll('#members .sentence')].map((each) => each.textContent)")
            found = item in notes[text][1]
            for _ in sentences[1:]:
                page.press("Down")
                if (item in notes[page.js("$('#note').textContent")][1]) != found:
                    page.press("x")
            page.press("y" if found else "n")
        page.expect("#left", "Agreement")
        assert page.js("document.title !== 'run' && !$('main img')")
        server.terminate()
        server.wait()
    assert notescore("score", folder, "--out", out, "--final").exit_code == 0
    points = {row["student"]: float(row["points"]) for row in read_table(out / "students.csv")}
    assert points == {student: len(has) for student, has in notes.values()}


def test_a_finger_answers_a_group_as_far_as_it_was_seen_and_undoes_it(browser, folder, log):
    text = "😀 Has chest pain. Tight sternum."
    notes = [(n, "A", text, f"s{n}", "") for n in range(20)]
    write_exam(folder, notes, [("1", "A", "Chest pain", "1")], [(0, 1, "6 16")])
    decide(log, read_exam(folder), "1", "1", "")  # this leaves it unsure, and makes a blind check due
    with reviewing(folder) as (_, (link,)):
        page = Page(browser, link, 390, 720)
        page.expect("#asking", "Blind check")
        page.click("button", "Yes", "touch")
        page.expect("#unseen", "Scroll to include")
        assert page.js("document.documentElement.scrollWidth") == 390
        page.click("#members .state", "Take out", "touch")
        page.press("2 2 Down")
        page.drag("Tight", "sternum", "touch")
        page.click("button", "Save these words", "touch")
        yes = int(re.fullmatch(r"Yes for (\d+), no for 1", page.js("$('#yes').textContent"))[1])
        assert 1 < yes < page.js("$('#members').children.length") - 2
        page.click("button", "Yes for", "touch")
        saved = [[text[start:end] for start, end in each.spans] for each in log.made()[2:]]
        assert saved[:2] == [[], ["Tight sternum"]] and len(saved) == yes + 1
        assert all("chest pain" in words for (words,) in saved[2:])
        page.press("v")
        page.expect("#items", "Chest pain")
        page.press("v u")
        page.expect("#saved", f"Undone: {yes + 1} notes: found in {yes} · Chest pain")
        assert [(each.source, each.spans) for each in log.made()[1:]] == [("blind", None)]


def test_a_recheck_shows_both_answers_and_its_decisions_train_but_do_not_measure(browser, folder, log):
    home = awkward_experiment(folder)
    before = home.read_exam()
    decide(log, before, "5", "1", "", "blind")  # a mark from the page is rechecked like one from the file
    with reviewing(folder, "--recheck", 60) as (_, (link,)):
        page = Page(browser, link)
        page.expect("#left", "3 of 3 items left to recheck")
        assert page.js("$('#title').textContent").split()[1] == analysis.errors(folder)["pn_num"][0]
        for _ in range(3):
            note = page.js("$('#title').textContent").split()[1]
            shown = {"1": "Marked · Found: “passing out”", "2": "Model · Found: “only”", "5": "Marked · Not found"}
            page.expect(CURRENT, shown[note])
            if note == "5":
                page.click("button", "The mark is right")
            else:
                page.press("r")
        page.expect("#finished", "Your marks are rechecked")

    assert log.current()["source", "model"].rows() == [("review", "e1")] * 3
    decided = [spans_of(log, before, *pair) for pair in (("1", "2"), ("2", "2"), ("5", "1"))]
    assert decided == [[], [span_of("2", "only")], []]
    measuring = [each.independent_labels.drop("source").sort(PAIR) for each in (before, home.read_exam())]
    assert measuring[0].equals(measuring[1])
