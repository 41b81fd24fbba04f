"""The pages on a phone and on paper, in real browsers."""

import base64
import io
from dataclasses import replace

import polars as pl
import pytest
from pypdf import PdfReader

from notescore_core.demo.writer import write_demo_exam
from notescore_core.exam.decisions import Decisions
from notescore_core.exam.exam import Grading
from notescore_core.exam.reader import read_exam
from notescore_core.lineage.cross_validation import cross_validate
from notescore_core.reports.publishing import publish
from tests.release.made_up import folds_of, misses, scores
from tests.release.test_cross_validation import page as cv_page
from tests.review.browsers import start
from tests.school.test_rules import scored_of

OVERFLOW = "return document.documentElement.scrollWidth - document.documentElement.clientWidth"
BOXES = "return ['.note', 'table'].map((each) => document.querySelector(each).getBoundingClientRect().toJSON())"


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """A long rubric, and many students with long names."""
    folder = tmp_path_factory.mktemp("pages")
    items = [("A", f"Item {number} of a long rubric", 1.0, None, None, "History", not number) for number in range(40)]
    cohort = {f"S{number}": {"A": [1, 2]} for number in range(30)}
    scored = scored_of(items, cohort, Grading(60), Name=pl.lit("Maximiliana.Wolfeschlegelsteinhausen@example.edu"))
    publish(replace(scored, answers=scored.answers.with_columns(needs_review=True)), Decisions(None), folder)
    write_demo_exam(folder / "exam", labelled=18, unlabelled=0)
    exam = read_exam(folder / "exam")
    result = cross_validate(exam, folds_of(exam), {"plain": scores(exam, misses(exam, 0.2))}, None)
    (folder / "cv.html").write_text(cv_page(result, exam), encoding="utf-8")
    return folder


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    with start(request.param) as driver:
        yield driver


def show(browser, page, width):
    size = {"width": width, "height": 700}
    browser.browsing_context.set_viewport(context=browser.current_window_handle, viewport=size)
    browser.get(page.as_uri())


def test_on_a_phone_nothing_is_too_wide_and_the_note_never_covers_the_table(browser, pages):
    for name in ("cv.html", "index.html", "students/S0.html"):
        show(browser, pages / name, 390)
        assert browser.execute_script(OVERFLOW) == 0, name
    browser.execute_script("scrollTo(0, 900)")
    note, table = browser.execute_script(BOXES)
    assert note["bottom"] <= table["top"] < 0


def test_on_a_laptop_the_note_stays_beside_the_table(browser, pages):
    show(browser, pages / "students/S0.html", 1180)
    browser.execute_script("scrollTo(0, 900)")
    note, table = browser.execute_script(BOXES)
    assert note["right"] < table["left"] and table["top"] < 0 < note["top"]


def test_on_paper_every_sheet_has_the_header_and_an_item_has_the_whole_width(browser, pages):
    for name, header in (("index.html", "Percent"), ("students/S0.html", "Rubric item")):
        show(browser, pages / name, 1180)
        sheets = [sheet.extract_text() for sheet in PdfReader(io.BytesIO(base64.b64decode(browser.print_page()))).pages]
        assert len(sheets) > 1 and header in sheets[0] and header in sheets[1]
    assert "Item 5 of a long rubric (History)" in sheets[0]
