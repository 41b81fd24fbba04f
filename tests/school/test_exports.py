import os
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import openpyxl
import polars as pl
import pytest

from notescore_core.errors import InputError, NotescoreError
from notescore_core.grades import grades
from notescore_core.grades.scored import Scored
from notescore_core.grades.sign_off import SignOff
from notescore_core.grades.students import students
from notescore_core.reports.publishing import publish, publish_again
from notescore_core.reports.score_files import write_csv
from notescore_core.reports.student_pages import file_names
from tests.school.exams import (
    NOTES,
    SCRIPT,
    decide,
    files_of,
    read_table,
    sheet_of,
    text_of,
    worksheet,
    write_exam,
    write_table,
)


def points(out):
    return {row["pn_num"]: (float(row["points"]), int(row["pending"])) for row in read_table(out / "totals.csv")}


def locations(out):
    return {row["id"]: row["location"] for row in read_table(out / "submission.csv")}


def test_a_decision_reaches_every_export(sheet, log, out):
    assert publish(sheet, log, out).pending == 5
    assert points(out) == {"1": (2, 2), "2": (2.5, 1), "3": (1, 1), "4": (0, 1), "5": (2, 0)}
    decide(log, sheet.exam, "1", "2", "passing out")
    decide(log, sheet.exam, "2", "2", "")
    assert publish_again(log, out).pending == 3

    assert points(out) == {"1": (2.5, 1), "2": (2, 0), "3": (1, 1), "4": (0, 1), "5": (2, 0)}
    item = read_table(out / "items.csv")[1]
    assert (item["evidence"], item["needs_review"], item["decided_by"]) == ("passing out", "false", "review")
    assert (locations(out)["00001_002"], locations(out)["00002_002"]) == (item["location"], "")
    assert worksheet(out, "Totals by student")[0] == {
        **{"Student": "Ana", "campus": "@north", "Notes": 2, "Points": 3.5, "Out of": 3.5, "Percent": 1},
        **{"Awaiting review": 2, "Case A": 2.5, "Case B": 1, "Result": None, "Why": None},
    }
    assert [row["Who"] for row in worksheet(out, "Decisions")] == ["marker"] * 2
    assert '<mark data-items="2">passing out</mark>' in (out / "students/Ana.html").read_text(encoding="utf-8")


def test_labels_decide_grades_but_stay_out_of_the_submission(folder, log, out):
    publish(sheet_of(write_exam(folder, labels=[("5", "2", "0 5"), ("2", "2", "[]")])), log, out)
    assert (points(out)["5"], points(out)["2"]) == ((2.5, 0), (2, 0))
    assert (locations(out)["00005_002"], locations(out)["00002_002"]) == ("", "11 15")


def test_chunks_do_not_change_the_files(sheet, log, out, monkeypatch):
    publish(sheet, log, out)
    monkeypatch.setattr(grades, "CHUNK", 2)
    publish(sheet, log, out / "chunked")
    for name in ("items.csv", "totals.csv", "index.html"):
        assert (out / name).read_bytes() == (out / "chunked" / name).read_bytes()


def test_text_stays_text(sheet, log, out):
    publish(sheet, log, out, SignOff("=who", "{=1+1}"))
    for path in out.rglob("*.csv"):
        assert not any(cell.startswith(tuple("=+-@")) for row in read_table(path) for cell in row.values())
    assert read_table(out / "items.csv")[4]["evidence"].startswith("'=HYPERLINK")
    cells = [cell for page in openpyxl.load_workbook(out / "grades.xlsx") for row in page for cell in row]
    assert not any(cell.data_type == "f" or cell.hyperlink for cell in cells)
    assert {f'=HYPERLINK("x") {SCRIPT}', "{=1+1}"} <= {cell.value for cell in cells}
    assert SCRIPT in text_of(out / "students/Ana.html")
    assert not any("<img" in path.read_text(encoding="utf-8") for path in out.rglob("*.html"))


def test_headers_and_padded_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    write_csv(pl.DataFrame({"=name": [" +1", "a=b"], "points": [-1.0, 2.0]}), tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_text(encoding="utf-8") == "'=name,points\n' +1,-1.0\na=b,2.0\n"


def test_the_users_columns_may_have_our_names(folder, log, out):
    names = ["points", "pending", "Percent", "name", "Case A", "^odd$", "*", "index"]
    header = ",".join(["pn_num,case_num,pn_history,student,campus", *names])
    write_table(folder / "patient_notes.csv", header, [(*note, *["theirs"] * len(names)) for note in NOTES])
    publish(sheet_of(folder), log, out)
    note, student = read_table(out / "totals.csv")[0], worksheet(out, "Totals by student")[0]
    assert (note["points"], note["pending"], student["Points"], student["Case A"]) == ("2.0", "2", 3, 2)
    assert list(note.values()).count("theirs") == list(student.values()).count("theirs") == len(names)


def test_file_names_are_safe_and_unique():
    names = ["../Cy", "ana", "Ana", "a/b", "a b", "CON", "", "é" * 300, "Zoë"]
    files = file_names([(name, f"key{number}") for number, name in enumerate(names)])
    assert len({file.casefold() for file in files}) == len(names)
    assert all(Path(file).name == file and len(file.encode()) < 255 and file[0] not in ".-" for file in files)
    assert (files[0], files[5], files[-1]) == ("Cy.html", "CON--key5.html", "Zoë.html")


def test_namesakes_and_nameless_notes_stand_alone(folder):
    notes = [*NOTES, ("6", "A", "pain", "Bo", ""), ("7", "A", "pain", "", ""), ("8", "B", "hot", "", "")]
    (folder / "exam.toml").write_text('[notes]\nattempt = "each"', encoding="utf-8")
    owners = students(sheet_of(write_exam(folder, notes=notes)).exam.notes)
    assert owners["student"].to_list() == [0, 1, 0, 3, 4, 5, 6, 7]
    assert owners["name"].to_list()[:2] == ["Ana", "Bo, note 2"]


def test_stale_files_go_and_the_users_files_stay(sheet, log, out):
    publish(sheet, log, out)
    (out / "students/mine.html").write_text("mine", encoding="utf-8")
    (out / "totals.csv").write_text("with my remarks", encoding="utf-8")
    written = publish(replace(sheet, reports=False), log, out)
    (edited,) = out.glob("totals.edited-*.csv")
    assert edited.read_text(encoding="utf-8") == "with my remarks" and edited.name in written.remarks[0]
    assert [path.name for path in out.rglob("*.html")] == ["mine.html"]
    assert not (out / "grades.xlsx").exists() and points(out)


@pytest.mark.parametrize("name", ["items.csv", "students", "students/Ana.html"])
def test_a_foreign_file_is_never_overwritten(sheet, log, out, name):
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text("mine", encoding="utf-8")
    with pytest.raises(InputError, match="in the way"):
        publish(sheet, log, out)
    assert {file: content for file, content in files_of(out).items() if content} == {name: b"mine"}


def test_a_file_that_is_held_open_leaves_the_old_set_whole(sheet, log, out, monkeypatch):
    publish(sheet, log, out)
    before, rename = files_of(out), Path.rename

    def rename_as_on_windows(path, target):
        if path == out / "totals.csv":
            raise PermissionError("in use by another process")
        return rename(path, target)

    decide(log, sheet.exam, "2", "2", "")
    monkeypatch.setattr(Path, "rename", rename_as_on_windows)
    with pytest.raises(NotescoreError, match="Excel"):
        publish_again(log, out)
    assert files_of(out) == before


def test_final_grades_stay_put_and_changes_are_listed(sheet, log, out):
    publish(sheet, log, out, SignOff("dean", "deadline"))
    frozen = files_of(out)
    assert publish(sheet, log, out).changes.is_empty()
    decide(log, sheet.exam, "5", "2", "dizzy")
    decide(log, sheet.exam, "2", "1", "pain")  # other words, the same points
    without_first = replace(sheet, exam=replace(sheet.exam, notes=sheet.exam.notes.slice(1)))
    publish(without_first, log, out)

    changes = [
        [row[name] for name in ("pn_num", "final_points", "points_now", "features", "result_now")]
        for row in read_table(out / "changes.csv")
    ]
    assert changes == [
        ["1", "2.0", "", "1, 2", ""],
        ["3", "1.0", "1.0", "", "incomplete"],  # the other note of the same student
        ["5", "2.0", "2.5", "2", "incomplete"],
    ]
    now = files_of(out)
    assert {name for name in now if now[name] != frozen.get(name)} == {"changes.csv", "scoring-data/files.json"}
    with pytest.raises(InputError, match="final already"):
        publish(sheet, log, out, SignOff("dean", "again"))


def test_a_students_page_has_their_name_and_not_their_examiners(sheet, log, out):
    own = {"First name": pl.lit("Anabel"), "Examiner name": pl.lit("Quill")}
    publish(replace(sheet, exam=replace(sheet.exam, notes=sheet.exam.notes.with_columns(**own))), log, out)
    page = (out / "students/Ana.html").read_text(encoding="utf-8")
    assert "Anabel" in page and "Quill" not in page


def test_one_blank_or_misspelt_name_takes_no_name_away(sheet, log, out):
    own = {"Name": pl.Series([None, "Bo Ek", "Ana Lind", "Bo Eck", "Cy Oh"]), "Year": pl.Series([None, *"2222"])}
    publish(replace(sheet, exam=replace(sheet.exam, notes=sheet.exam.notes.with_columns(**own))), log, out)
    assert "Ana Ana Lind" in text_of(out / "students/Ana.html") and "Bo Bo Ek" in text_of(out / "index.html")
    assert {"Name": "Ana Lind", "Year": "2"}.items() <= worksheet(out, "Totals by student")[0].items()


def test_a_reason_for_review_is_for_faculty_and_lasts_until_they_decide(sheet, log, out):
    reason = pl.when("needs_review").then(pl.lit("Like note 9."))
    decide(log, sheet.exam, "1", "2", "")
    publish(replace(sheet, answers=sheet.answers.with_columns(reason=reason)), log, out)
    publish_again(log, out)
    items = read_table(out / "items.csv")
    assert list(items[0])[-1] == "reason" and [item["reason"] for item in items[:3]] == ["Like note 9.", "", ""]
    assert [item["Reason for review"] for item in worksheet(out, "Items")[:2]] == ["Like note 9.", None]
    assert not any("Like note" in path.read_text(encoding="utf-8") for path in out.rglob("*.html"))


def test_the_files_that_macos_leaves_on_other_drives_are_passed_over(sheet, log, out):
    publish(sheet, log, out)
    (out / "scoring-data/._answers.parquet").write_bytes(b"\0\5\x16\7Mac OS X")
    assert Scored.load(out).answers.equals(sheet.answers)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no file modes")
def test_no_other_account_can_read_the_grades(sheet, log, out, tmp_path, request):
    request.addfinalizer(partial(os.umask, os.umask(0o022)))
    shared = tmp_path / "shared"
    shared.mkdir()
    publish(sheet, log, shared)
    for path in shared.rglob("*"):  # as an earlier version left them
        path.chmod(0o755)
    for folder in (out, shared):
        publish(sheet, log, folder, SignOff("dean", "deadline"))
        assert [path for path in folder.iterdir() if path.stat().st_mode & 0o077] == []
    assert (out.stat().st_mode & 0o777, shared.stat().st_mode & 0o777) == (0o700, 0o755)
