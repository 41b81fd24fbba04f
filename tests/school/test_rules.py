"""The rubric's rules, from a single note's total to pass and fail in every output."""

import itertools
import re
from dataclasses import replace
from fractions import Fraction

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from notescore_core.exam.decisions import Mark
from notescore_core.exam.exam import LABELS, RULES, SPANS, Exam, Grading
from notescore_core.exam.points import note_totals
from notescore_core.grades.grades import Grades, grade
from notescore_core.grades.results import results_of
from notescore_core.grades.scored import ModelUsed, Scored
from notescore_core.grades.sign_off import SignOff
from notescore_core.grades.wording import READABLE
from notescore_core.reports.publishing import publish, publish_again
from notescore_core.scoring.items import to_totals
from tests.school.exams import read_table, text_of, worksheet

NO_MARKS = LABELS.to_frame()
RULED = ["case_num", "feature_text", "points", "group", "group_max", "section", "critical"]
ITEMS = [
    ("A", "Calf swelling", 1.0, "calf", 2.0, "Exam", False),
    ("A", "Left calf swelling", 2.0, "calf", 2.0, "Exam", False),
    *(("A", f"No {what}", 1.0, "negatives", 2.0, "History", False) for what in ("fever", "cough", "rash")),
    ("A", "Ultrasound", 1.0, None, None, "Plan", True),
    ("A", "Aspirin", -2.0, None, None, "Plan", False),
    ("B", "ECG", 5.0, None, None, "Plan", False),
    ("B", "Stress-test-OR-treadmill", -1.0, None, None, "Plan", True),
]
# For each student and case, the numbers of the items found.
COHORT = {
    "Ana": {"A": [0, 1, 2, 3, 4, 5], "B": [7]},
    "Bo": {"A": [0, 1, 2, 3], "B": [7]},  # 90%, without a critical item
    "Cy": {"A": [5], "B": [7]},  # just on the pass mark
    "Di": {"A": [5, 6], "B": [7]},  # more penalty than points
    "Ed": {"A": [1, 2, 3, 5], "B": [7, 8]},  # a critical error
    "Flo": {"A": [1, 2, 3, 5]},
}


def scored_of(items, cohort, grading, **own):
    rubric = pl.DataFrame(items, RULED, schema_overrides={name: RULES[name] for name in RULED[3:]}, orient="row")
    numbers = pl.Series([str(number) for number in range(len(items))])
    rubric = rubric.with_columns(feature_key=numbers, feature_num=numbers)
    sat = [(student, case, found) for student, cases in cohort.items() for case, found in cases.items()]
    notes = pl.DataFrame(
        [(f"{student} {case}", f"{student} {case}", case, "some words", student) for student, case, _ in sat],
        ["note_key", "pn_num", "case_num", "pn_history", "student"],
        orient="row",
    )
    rows = [
        (f"{student} {case}", str(number), number in found, [(0, 4)] * (number in found), 0.99, False)
        for student, case, found in sat
        for number, item in enumerate(items)
        if item[0] == case
    ]
    names = "note_key", "feature_key", "found", "spans", "confidence", "needs_review"
    answers = pl.DataFrame(rows, names, schema_overrides={"spans": SPANS}, orient="row")
    exam = Exam(rubric, notes.with_columns(**own), NO_MARKS, grading=grading)
    return Scored(exam, answers, ModelUsed("1", "model", False), "2025-01-01")


@st.composite
def exams(draw):
    """Points are tenths, which floats can't hold."""
    items = []
    for case in "AB":
        caps = {group: draw(st.integers(1, 40)) / 10 for group in "gh"}  # both cases have groups of these names
        for _ in range(draw(st.integers(1, 6))):
            points = draw(st.integers(-20, 30)) / 10
            group = None if points < 0 else draw(st.sampled_from([None, "g", "g", "h"]))
            section = {"g": "History", "h": "Plan"}.get(group) or draw(st.sampled_from([None, "History", "Plan"]))
            items.append((case, "item", points, group, caps.get(group), section, draw(st.integers(0, 5)) == 5))
    found = {case: st.sets(st.sampled_from([n for n, item in enumerate(items) if item[0] == case])) for case in "AB"}
    student = st.fixed_dictionaries({"A": found["A"]}, optional={"B": found["B"]})
    cohort = {f"S{number}": cases for number, cases in enumerate(draw(st.lists(student, min_size=1, max_size=4)))}
    return items, cohort, Grading(draw(st.sampled_from([None, 30, 50, 100])), draw(st.sampled_from([None, 1, 2])))


def counted(items, found):
    """One item at a time, in exact fractions, with no floor."""
    total, left = Fraction(), {}
    for number in found:
        _, _, points, group, cap, *_ = items[number]
        earned = Fraction(str(points))
        if group:
            earned = min(earned, left.setdefault(group, Fraction(str(cap))))
            left[group] -= earned
        total += earned
    return total


def best(items, case):
    numbers = [number for number, item in enumerate(items) if item[0] == case]
    subsets = (subset for size in range(len(numbers) + 1) for subset in itertools.combinations(numbers, size))
    return max(counted(items, subset) for subset in subsets)


@given(exams())
def test_totals_and_results_match_a_count_by_brute_force(exam):
    items, cohort, grading = exam
    scored = scored_of(*exam)
    grades = Grades.joined(grade(scored, NO_MARKS))
    results = results_of(grades, scored.exam)
    notes = [
        (max(counted(items, found), 0), best(items, case)) for cases in cohort.values() for case, found in cases.items()
    ]
    rubric = scored.exam.rubric
    for totals in (grades.totals, to_totals(grades.items, rubric), note_totals(scored.answers, rubric)):
        assert totals.select("points", "max_points").rows() == [tuple(map(float, note)) for note in notes]

    for place, cases in enumerate(cohort.values()):
        points = sum(max(counted(items, found), 0) for found in cases.values())
        most = sum(best(items, case) for case in cases)
        sat = [(number, item) for number, item in enumerate(items) if item[0] in cases]
        if len(cases) < (grading.cases_per_student or 2):
            result = "incomplete"
        elif any(item[6] and (number in cases[item[0]]) == (item[2] < 0) for number, item in sat):
            result = "fail"
        elif grading.pass_percent is None or not most:
            result = None
        else:
            result = "pass" if 100 * points >= grading.pass_percent * most else "fail"
        assert results.table.select("points", "max_points", "result").row(place) == (float(points), float(most), result)
        for column in results.subscores:
            earned = sum(counted(items, [n for n in found if items[n][5] == column.name]) for found in cases.values())
            assert column[place] == (float(earned) if any(item[5] == column.name for _, item in sat) else None)


@pytest.fixture
def ruled(log, out):
    scored = scored_of(ITEMS, COHORT, Grading(pass_percent=60))
    publish(scored, log, out)
    return scored


def test_every_output_has_the_same_results(ruled, out):
    rows = read_table(out / "students.csv")
    assert (out / "students.csv").read_text(encoding="utf-8").splitlines() == [
        "student,points,max_points,percent,result,pending,Exam,History,Plan,why",
        "Ana,10.0,10.0,100.0,pass,0,2.0,2.0,6.0,",
        "Bo,9.0,10.0,90.0,fail,0,2.0,2.0,5.0,Critical item missed in case A: Ultrasound.",
        "Cy,6.0,10.0,60.0,pass,0,0.0,0.0,6.0,",
        "Di,5.0,10.0,50.0,fail,0,0.0,0.0,4.0,Under the pass mark of 60%.",
        "Ed,9.0,10.0,90.0,fail,0,2.0,2.0,5.0,Critical error in case B: Stress test or treadmill.",
        'Flo,5.0,5.0,,incomplete,0,2.0,2.0,1.0,"Has 1 of 2 cases, and no note on: B."',
    ]
    index = text_of(out / "index.html")
    for row, in_workbook in zip(rows, worksheet(out, "Totals by student"), strict=True):
        expected = float(row["points"]), row["result"], float(row["Plan"]), row["why"] or None
        assert tuple(in_workbook[name] for name in ("Points", "Result", "Plan", "Why")) == expected
        page = text_of(out / f"students/{row['student']}.html")
        assert f"{row['result'].capitalize()} result {float(row['points']):g} " in page and row["why"] in page
        assert re.search(rf"{row['student']} {float(row['points']):g} [ /\d.–]*{row['result']} {row['why']}", index)
    totals = [float(row["points"]) for row in read_table(out / "totals.csv")]
    assert totals == [row["Points"] for row in worksheet(out, "Totals by case")] == [5, 5, 4, 5, 1, 5, 0, 5, 5, 4, 5]
    (case, *_) = worksheet(out, "Reliability")
    assert (case["Out of"], case["Mean"]) == (5, pytest.approx(20 / 6))


def test_a_page_says_why_a_found_item_earned_less(ruled, out):
    ana, di = (text_of(out / f"students/{name}.html") for name in ("Ana", "Di"))
    assert "1 Calf swelling (Exam) some Limit reached: the most for items 1, 2 is 2. found 0 / 1" in ana
    assert "5 No rash (History) some Limit reached: the most for items 3, 4, 5 is 2. found 0 / 1" in ana
    assert ana.count("Limit reached") == 2 and "Exam: 2 of 2 History: 2 of 2 Plan: 1 of 1" in ana
    assert "The items add up to -1, but a note's total stops at 0." in di and "penalty -2 / -2" in di
    assert "stops at 0" not in ana and "-OR-" not in ana


def test_a_student_who_lacks_a_case_gets_no_percent_unless_fewer_cases_are_sat(ruled, log, out):
    page = text_of(out / "students/Flo.html")
    assert "Incomplete result 5 points so far" in page and "%" not in page
    assert worksheet(out, "Totals by student")[-1]["Percent"] is None
    publish(replace(ruled, exam=replace(ruled.exam, grading=Grading(60, cases_per_student=1))), log, out)
    assert "Pass result 5 of 5 points 100%" in text_of(out / "students/Flo.html")


def test_notes_of_no_named_students_are_graded_alone(ruled, log, out):
    publish(replace(ruled, exam=replace(ruled.exam, notes=ruled.exam.notes.drop("student"))), log, out)
    assert [row["result"] for row in read_table(out / "students.csv")][:3] == ["pass", "pass", "fail"]
    assert not (out / "canvas.csv").exists()


def test_the_pass_mark_outlasts_a_review_and_a_changed_result_is_listed(ruled, log, out, tmp_path):
    log.add("Bo A", [Mark("5", True, None)], "review", "marker", "1")
    publish_again(log, out)
    assert [row["result"] for row in read_table(out / "students.csv")][:4] == ["pass", "pass", "pass", "fail"]
    publish(
        replace(ruled, model=ModelUsed("1", str(tmp_path / "exam"), False)), log, out, SignOff("dean", "unmeasured")
    )
    publish(replace(ruled, exam=replace(ruled.exam, grading=Grading(pass_percent=50))), log, out)
    changes = [
        [row[name] for name in ("pn_num", "final_result", "result_now")] for row in read_table(out / "changes.csv")
    ]
    assert changes == [["Di A", "fail", "pass"], ["Di B", "fail", "pass"]]


def test_canvas_gets_its_header_and_only_the_students_who_have_a_grade(ruled, log, out):
    lines = (out / "canvas.csv").read_text(encoding="utf-8").splitlines()
    assert lines[:3] == [
        "Student,ID,SIS User ID,SIS Login ID,Section,Patient notes",
        "Points Possible,,,,,10.0",
        "Ana,,Ana,Ana,,10.0",
    ]
    assert [line.split(",")[0] for line in lines[2:]] == ["Ana", "Bo", "Cy", "Di", "Ed"]

    own = {"Surname": pl.lit("Fraser"), "First name": "student", "sis_id": pl.format("0{}", "student")}
    publish(scored_of(ITEMS, COHORT, Grading(cases_per_student=1), **own), log, out)  # now the maxima differ
    lines = (out / "canvas.csv").read_text(encoding="utf-8").splitlines()
    assert (lines[1], lines[-1]) == ("Points Possible,,,,,100.0", "Flo Fraser,,0Flo,Flo,,100.0")


def test_moodle_gets_a_percent_and_no_row_that_it_could_not_match(log, out):
    nameless = pl.when(pl.col("student") != "Bo").then("student")
    publish(scored_of(ITEMS, COHORT, Grading(cases_per_student=1), Email=pl.lit("a@b"), student=nameless), log, out)
    rows = read_table(out / "moodle.csv")
    assert [row["student"] for row in rows] == ["Ana", "Cy", "Di", "Ed", "Flo"]
    assert rows[1] == {
        "student": "Cy",
        "Patient notes (percent)": "60.0",
        "Patient notes (points)": "6.0",
        "Email": "a@b",
    }


@pytest.mark.parametrize(
    "wordings",
    [
        {"Chest-pain-OR-pressure": "Chest pain or pressure", "Onset-2-3-months-ago": "Onset 2-3 months ago"},
        {"X-ray": "X-ray", "24-year-old woman OR girl": "24-year-old woman or girl", "CT-OR-MRI": "CT or MRI"},
    ],
)
def test_wordings_are_readable(wordings):
    readable = pl.DataFrame({"feature_text": list(wordings)}).select(READABLE).to_series()
    assert readable.to_list() == list(wordings.values())
