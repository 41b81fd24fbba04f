"""The real command, driven through a real browser."""

import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from notescore_core.exam.reader import read_exam
from notescore_core.reports.publishing import publish
from tests.school.exams import NOTES, SCRIPT, keys, read_table, span_of, write_exam

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no Chromium on PATH")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        yield browser


@contextmanager
def reviewing(browser, *arguments):
    main = "from notescore_pipeline.cli import main; main()"
    command = [sys.executable, "-c", main, "review", *map(str, arguments), "--no-browser", "--who", "marker"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server, browser.new_page() as page:
        try:
            address = next(line for line in server.stderr if line.startswith("http://127.0.0.1:")).strip()
            requests, errors = [], []
            page.on("request", lambda request: requests.append(request.url))
            page.on("pageerror", lambda error: errors.append(error))
            page.goto(address)
            expect(page.locator("#title")).to_contain_text("Note")
            yield server, page
            assert not errors and all(url.startswith(address.split("#")[0]) for url in requests)
        finally:
            server.kill()


def type_keys(page, presses):
    for key in presses.split():
        page.keyboard.press(key)


def drag(page, first, last):
    start, end = (page.locator("#note span", has_text=word).first.bounding_box() for word in (first, last))
    page.mouse.move(start["x"] + 1, start["y"] + start["height"] / 2)
    page.mouse.down()
    page.mouse.move(end["x"] + end["width"] - 1, end["y"] + end["height"] / 2, steps=3)
    page.mouse.up()


def spans_of(log, exam, *pair):
    note, feature = keys(exam, *pair)
    return [tuple(span) for span in log.current().filter(note_key=note, feature_key=feature)["spans"].to_list()[0]]


def test_keyboard_decisions_survive_a_kill_at_the_right_offsets(browser, folder, sheet, log, out):
    publish(sheet, log, out)
    with reviewing(browser, folder, out) as (server, page):
        expect(page.locator('[aria-selected="true"]')).to_contain_text("Lightheaded")  # the least sure of all
        # Reject "not found", go down two lines and select past both emoji and both CRLFs; then accept the next item.
        type_keys(page, "r ArrowDown ArrowDown Shift+ArrowRight Space ArrowRight ArrowRight Shift+ArrowRight Enter a")
        expect(page.locator("#title")).to_contain_text("Note 2")
        type_keys(page, "a u r")
        expect(page.locator("#saved")).to_contain_text("Saved: not found")
        expect(page.locator("#title")).to_contain_text("Note 3")
        expect(page.locator("#note")).to_contain_text(SCRIPT)
        assert page.title() != "run" and page.locator("main script").count() == 0
        server.kill()
        server.wait()
        type_keys(page, "a")
        expect(page.locator("#problem")).to_contain_text("not saved")

    assert spans_of(log, sheet.exam, "1", "2") == [span_of("1", "felt like"), span_of("1", "passing out")]
    assert spans_of(log, sheet.exam, "1", "1") == [span_of("1", "chest pain")]
    assert spans_of(log, sheet.exam, "2", "2") == []
    assert log.current().select("who", "model", "source").rows() == [("marker", "7", "review")] * 3

    with reviewing(browser, folder, out) as (server, page):
        expect(page.locator("#left")).to_contain_text("2 of 5")
        expect(page.locator("#exports")).to_contain_text("up to date")
        assert read_table(out / "items.csv")[1]["evidence"] == "felt like ... passing out"
        type_keys(page, "a")
        expect(page.locator("#left")).to_contain_text("1 of 5")
        if sys.platform != "win32":  # where terminating is killing
            server.terminate()
            assert server.wait() == 0
            assert [row["pending"] for row in read_table(out / "totals.csv")] == ["0", "0", "0", "1", "0"]


def test_marking_from_nothing_with_the_mouse(browser, folder, log):
    exam = read_exam(write_exam(folder, notes=NOTES[:1]))
    with reviewing(browser, folder) as (_, page):
        page.locator("#items li", has_text="Lightheaded").click()
        drag(page, "pain", "out")
        page.get_by_role("button", name="Save these words").click()
        page.get_by_role("button", name="Rest not found").click()
        expect(page.locator("#finished")).to_contain_text("notescore run")
    assert spans_of(log, exam, "1", "2") == [span_of("1", "pain,\r\nfelt like 🤢 passing out")]
    assert log.current().select("found", "source", "model").rows() == [(True, "blind", None), (False, "blind", None)]
