import csv
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from notescore_core.demo.writer import write_demo_exam
from notescore_core.errors import InputError
from notescore_core.exam.decisions import Decisions, Mark
from notescore_core.exam.home import Home
from notescore_pipeline.cli.check import check
from tests.frames import prose
from tests.reader.files import write_exam


def run_check(*arguments):
    app = typer.Typer()
    app.command()(check)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture
def troubled(tmp_path):
    copied = f"queasy {prose(0)}"
    tables = {
        "features.csv": [
            ("feature_num", "case_num", "feature_text"),
            (1, "A", "[/b] Nausea :smile:"),
            (2, "[red]B", "Rash"),
        ],
        "patient_notes.csv": [
            ("pn_num", "case_num", "pn_history"),
            (1, "A", copied),
            (2, "A", copied),
            (3, "A", "nauseated"),
            (4, "[red]B", "itchy"),
            *((number, "A", "") for number in range(10, 17)),
        ],
        "train.csv": [("pn_num", "feature_num", "location"), (1, 1, "0 6"), (2, 1, "[]"), (3, 1, "0 6")],
        "incoming/late.csv": [("no", "such", "columns"), (1, 2, 3)],
    }
    (tmp_path / "incoming").mkdir()
    for name, rows in tables.items():
        with (tmp_path / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
    return tmp_path


def test_check_lists_each_trouble_without_note_text_or_markup(troubled):
    output = run_check(troubled)

    for expected in [
        "late.csv",
        "case [red]B: 1 note",
        "case A, item 1 ([/b] Nausea :smile:): 2",
        "the words at 0-6 of note 1 are credited in note 1 but not in note 2",
        "Copies with conflicting marks: 1",
        "case A: notes 1, 2",
        "Empty notes: 7",
        "and 2 more",
        "case A, note 3, item 1: 0-6",
    ]:
        assert expected in output
    assert output.count("queasy") == 1  # the first note's opening words
    assert "note 16" not in output
    assert "note 16" in run_check(troubled, "--all")


def test_check_counts_what_faculty_marked_on_the_page(troubled):
    home = Home.open(troubled)
    exam = home.read_exam()
    note, feature = exam.notes.filter(pn_num="4")["note_key"].item(), exam.features[1].key
    Decisions(home.decisions_file).add(note, [Mark(feature, True, [(0, 5)])], "blind", "someone", None)
    output = run_check(troubled)

    assert "Cases without marks" not in output
    assert "item 2 (Rash): 1" in output


def test_check_refuses_a_bad_exam(troubled):
    (troubled / "features.csv").unlink()

    with pytest.raises(InputError, match="features"):
        run_check(troubled)


def test_check_loads_no_model_and_writes_nothing(tmp_path):
    write_demo_exam(tmp_path / "exam", labelled=6, unlabelled=6)
    before = sorted(tmp_path.rglob("*"))
    command = [sys.executable, "-X", "importtime", "-m", "notescore_pipeline", "check", "exam"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}

    assert "Marked notes" in result.stdout
    assert "polars" in imported
    assert not imported & {"torch", "transformers", "onnxruntime", "dagster", "mlflow"}
    assert sorted(tmp_path.rglob("*")) == before


def test_check_opens_with_how_it_read_each_table(tmp_path):
    rubric = [
        ["Item", "Points", "Group", "Group max"],
        ["Cough", 1, "g", 1],
        ["Wheeze", 1, "g", 1],
        ["Total", 2, "", ""],
    ]
    notes = [["Email", "Note", "Plan"], ["al@x.org", "Dry cough since last Monday", "rest and fluids"], ["Total", 1, 1]]
    opening, _, rest = run_check(write_exam(tmp_path, rubric, notes)).partition("Marked")

    for expected in [
        "feature_text: 'Item'",
        "features.csv, row 4: it is a total",
        "student: 'Email'",
        "Students: 1 (al@x.org)",
        "begins 'Dry cough since last Monday'",
        "patient_notes.csv, row 3: it is a total",
        "'Plan'",
    ]:
        assert expected in opening
    assert ["1", "2", "1", "1", "0", "0"] in [line.split() for line in rest.splitlines()]  # 2 items, capped at 1 point
