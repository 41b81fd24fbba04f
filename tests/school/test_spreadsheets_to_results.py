"""An exam in sections, with rules, from its spreadsheets to pass and fail."""

import json
import random
import shutil
from collections import Counter, defaultdict

import openpyxl
import polars as pl
import pytest

from notescore_core.exam.exam import PAIR
from notescore_core.exam.reader import read_exam
from notescore_core.exam.sections import evidence_ranges
from notescore_core.grades.scored import Scored
from tests.school.exams import notescore, read_table, sure_model, text_of, write_table

CAPS = {"any 2 of 3 negatives": 2, "any 3 of 5 risk factors": 3}
PARTIAL = {  # by the rule as the rubric words it, the 1-point item that says it in the columns
    "2 = both sites; 1 = RLQ only": "Pain in the RLQ",
    "1 if listed but not first": "Appendicitis listed",
    "1 if migraine only": "Migraine",
}
MARKED = 40  # students; the model decides for the others


@pytest.fixture
def exam(shared_data, tmp_path):
    """Its folder, once the written rules are in the rubric's columns and there are marks; its items; and the marks."""
    case, folder = shared_data.parent / "cases/sections-and-rules", tmp_path / "osce"
    folder.mkdir()
    shutil.copyfile(case / "notes.xlsx", folder / "notes.xlsx")
    header, *rows = openpyxl.load_workbook(case / "rubric.xlsx").active.values
    items = []
    for station, number, section, wording, points, rule in rows:
        cap = points if rule in PARTIAL else CAPS.get(rule)
        columns = rule, rule if cap else None, cap, "yes" if "critical" in (rule or "") else None
        items.append((station, number, section, wording, points, *columns))
        if rule in PARTIAL:
            items.append((station, number + 100, section, PARTIAL[rule], 1, *columns))
    book = openpyxl.Workbook()
    for row in [(*header, "Group", "Group max", "Critical"), *items]:
        book.active.append(row)
    book.save(folder / "rubric.xlsx")
    (folder / "exam.toml").write_text("[grades]\npass_percent = 70", encoding="utf-8")
    rng, students = random.Random(0), [f"U{4100 + seat}" for seat in range(MARKED)]
    marks = {(who, *item[:2]): rng.random() < (0.8 if item[4] > 0 else 0.3) for who in students for item in items}
    rows = [(*pair, "yes" if found else "no") for pair, found in marks.items()]
    write_table(folder / "labels.csv", "Student ID,Station,Item,Found", rows)
    return folder, items, marks


def totals(items, found):
    """Each station's points, from the stations and numbers of the items found."""
    sums, stations = defaultdict(int), Counter()
    for station, number, _, _, points, _, group, cap, _ in items:
        sums[station, group, cap] += points * ((station, number) in found)
    for (station, _, cap), points in sums.items():
        stations[station] += min(points, cap or points)
    return {station: max(points, 0) for station, points in stations.items()}


def test_the_rules_hold_from_the_spreadsheets_to_pass_and_fail(exam, tiny_bert, tmp_path, out):
    folder, items, marks = exam
    model = sure_model(tiny_bert, tmp_path / "model", read_exam(folder), found=True)
    assert notescore("score", folder, "--out", out, "--model", model).exit_code == 0

    results = read_table(out / "students.csv")
    assert len(results) == 160 and list(results[0])[6:10] == ["History", "Physical exam", "Differential", "Work-up"]
    assert {row["max_points"] for row in results} == {"49.0"}  # of 52 for the items with no rule applied
    everything = {item[:2] for item in items}
    critical, differences = {item[:2] for item in items if item[8]}, []
    for row in results[:MARKED]:
        found = {item for item in everything if marks[row["student"], *item]}
        points = sum(totals(items, found).values())
        result = "pass" if points >= 0.7 * 49 and critical <= found else "fail"
        assert (float(row["points"]), row["result"]) == (points, result)
        differences.append(sum(totals(items, everything).values()) - points)
    kinds = Counter((row["result"], row["why"][:5]) for row in results[:MARKED])
    assert kinds.keys() == {("pass", ""), ("fail", "Under"), ("fail", "Criti")}
    assert (results[-1]["points"], results[-1]["result"]) == ("45.0", "pass")  # every item, and both penalties

    page = text_of(out / "students/U4259.html")
    assert "Limit reached: the most for items 7, 8, 9 is 2." in page and "any 2 of 3" not in page
    assert "<b>Physical exam</b>" in (out / "students/U4259.html").read_text(encoding="utf-8")
    report = json.loads(notescore("evaluate", folder, out, "--json").stdout)
    assert report["agreement"]["totals"]["mean_difference"]["value"] == pytest.approx(sum(differences) / MARKED / 3)

    contents = read_exam(folder)
    ranges = evidence_ranges(contents.notes, contents.rubric).join(Scored.load(out).answers, on=PAIR)
    found = ranges.explode("spans").drop_nulls("spans")
    inside = (pl.col("spans").arr.get(0) >= pl.col("start")) & (pl.col("spans").arr.get(1) <= pl.col("end"))
    assert found.height > 5000 and found.select(inside.all()).item(), "this model marks every word of a note"
