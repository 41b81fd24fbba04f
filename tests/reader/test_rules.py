import pytest

from notescore_core.exam.exam import RUBRIC, Grading, rubric_for_model
from notescore_core.exam.reader import read_exam
from tests.reader.files import paste, refusal, remedied, write_exam, write_text

HEADER = ["Wording", "Points", "Group", "Group max", "Section", "Critical"]
NOTES = [["Student", "Note"], ["s1", "cough"]]


def test_rules_are_read_with_one_spelling_and_one_cap(tmp_path):
    rubric = [
        HEADER,
        ["a", 1, "Risks", "1,5", "Plan", "Yes"],
        ["b", 1, "risks", "", "plan ", "no"],
        ["c", "−2", *[""] * 4],
    ]
    write_text(write_exam(tmp_path, rubric, NOTES) / "exam.toml", "[grades]\npass_percent = 60\ncases_per_student = 1")
    exam = read_exam(tmp_path)
    assert exam.rubric.select("points", "group", "group_max", "section", "critical").rows() == [
        (1, "Risks", 1.5, "Plan", True),
        (1, "Risks", 1.5, "Plan", False),
        (-2, None, None, None, False),
    ]
    assert exam.grading == Grading(60, 1) and exam.warnings == ()


@pytest.mark.parametrize(
    ("cap", "row", "cause"),
    [
        (1, [1, "g", 2, "", ""], "has a group_max of 1 and 2"),
        ("", [1, "g", "", "", ""], "has no group_max"),
        (0, [1, "g", 0, "", ""], "has a group_max of 0"),
        (1, [1, "", 1, "", ""], "a group_max but no group"),
        (1, [-1, "g", 1, "", ""], "holds a penalty"),
        (1, [1, "g", 1, "Plan", ""], "lies in two sections"),
        (1, [1, "", "", "", "maybe"], "critical is 'maybe'"),
        (1, [1, "g", "any 2", "", ""], "group_max is 'any 2'"),
    ],
)
def test_rules_that_contradict_each_other_are_refused(tmp_path, cap, row, cause):
    assert cause in refusal(write_exam(tmp_path, [HEADER, ["a", 1, "g", cap, "", ""], ["b", *row]], NOTES))


@pytest.mark.parametrize(
    "line",
    ["pass_percent = 0.6", "pass_percent = 101", 'pass_percent = "60"', "cases_per_student = 2", "pass_mark = 60"],
)
def test_impossible_grade_settings_are_refused(tmp_path, line):
    write_text(write_exam(tmp_path, [["Item"], ["Cough"]], NOTES) / "exam.toml", f"[grades]\n{line}")
    assert line.split()[0] in refusal(tmp_path).partition("exam.toml")[2]


def test_rules_in_prose_go_to_raters_and_not_into_a_model(tmp_path):
    exam = read_exam(write_exam(tmp_path, [["Item", "Scoring rule"], ["Cough", "any 2 of 3"], ["Rash", ""]], NOTES))
    assert exam.rubric["guidance"].to_list() == ["Scoring rule: any 2 of 3", None]
    assert "'Scoring rule' is shown to raters, but changes no points" in exam.warnings[0]
    assert rubric_for_model(exam.rubric).schema == RUBRIC
    settled = read_exam(paste(tmp_path, exam.warnings[0]))
    assert settled.warnings == () and settled.rubric.equals(exam.rubric)


ITEMS = [["Case", "Item", "Points"], *(["Gout", text, 1] for text in ("Possible gout", "Total knee", "Red", "Hot"))]


@pytest.mark.parametrize("total", ["Total score", "TOTAL (out of 4)", "Gout total", "Maximum marks", "Pass mark"])
def test_a_total_is_not_an_item(tmp_path, total):
    exam = read_exam(write_exam(tmp_path, [*ITEMS, ["Gout", total, 4]], NOTES))
    assert exam.rubric["points"].sum() == 4 and "row 6: it is a total" in exam.readings[0].left_out[0]


@pytest.mark.parametrize(("text", "points"), [("Gesamt", 4), ("Examination subtotal", 2)])
def test_a_row_that_adds_up_like_a_total_needs_a_number_to_count(tmp_path, text, points):
    rows = [*ITEMS, ["Gout", text, points]]
    assert "may be a total" in refusal(write_exam(tmp_path, rows, NOTES))
    numbered = [[at or "No", *row] for at, row in enumerate(rows)]
    assert read_exam(write_exam(tmp_path, numbered, NOTES)).rubric.height == 5


def test_a_heading_among_unnumbered_items_earns_no_point(tmp_path):
    rows = [["Item", "Points"], ["History", ""], ["Cough", 1], ["Plan", ""], ["Rest", 1]]
    message = refusal(write_exam(tmp_path, rows, NOTES))
    assert "row 2: 'History' may be a heading" in message and "row 4: 'Plan' may be a heading" in message
    assert read_exam(write_exam(tmp_path, [rows[0], *rows[2:]], NOTES)).rubric["points"].sum() == 3


@pytest.mark.parametrize("date", ["2026-05-10 00:00:00", "10-May", "May-10", "5/10/26", "10. Mai"])
def test_a_wording_that_became_a_date_is_refused(tmp_path, date):
    assert "wording is the date" in refusal(write_exam(tmp_path, [["No", "Wording"], [1, date]], NOTES))
    assert read_exam(write_exam(tmp_path, [["No", "Wording"], [1, "5/10"]], NOTES)).rubric.height == 1


def test_a_heading_gives_its_section_to_the_items_under_it(tmp_path):
    rubric = [["Section", "Item"], ["History", ""], ["", "Cough"], ["Plan", ""], ["", "Rest"], ["History", "Rash"]]
    assert read_exam(write_exam(tmp_path, rubric, NOTES)).rubric["section"].to_list() == ["History", "Plan", "History"]


def test_cases_under_an_unknown_header_are_not_taken_for_one(tmp_path):
    rubric = [["Encounter", "Item"], ["Gout", "Red"], ["Gout", "Hot"], ["Flu", "Cough"], ["Flu", "Fever"]]
    write_exam(tmp_path, rubric, [["Student", "Gout", "Flu"], ["s1", "red toe", "coughs"]])
    assert remedied(tmp_path, "no column for case_num").notes["case_num"].to_list() == ["Gout", "Flu"]
