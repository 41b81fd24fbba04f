import polars as pl
import pytest

from notescore_core.exam.exam import own_columns
from notescore_core.exam.reader import notes_from_frame, read_exam
from notescore_core.exam.sections import evidence_ranges, within_sections
from tests.reader.files import refusal, remedied, write_exam, write_text

RUBRIC = [["Case", "Item", "Section"], [1, "Cough", "History"], [1, "X-ray", "Work-up"], [1, "Legible", ""]]
HISTORY, PLAN = "dry cough,\nsince last Monday", "chest film and blood count"
COLUMNS = [["Student", "Case", "history", "Work up"], ["s1", 1, HISTORY, PLAN], ["s2", 1, "", PLAN]]
SHAPES = {
    "columns": COLUMNS,
    "rows": [
        ["Student", "Case", "Section", "Text"],
        *(["s1", 1, "History", HISTORY], ["s2", 1, "Work-up", PLAN], ["s1", 1, "work up", PLAN]),
    ],
    "columns for each case": [["Student", "Station 1: History", "Work-up (1)"], *([r[0], *r[2:]] for r in COLUMNS[1:])],
}


def may_earn(exam):
    pairs = evidence_ranges(exam.notes, exam.rubric).join(exam.notes, on="note_key").join(exam.rubric, on="feature_key")
    return {
        (row["student"], row["feature_text"]): row["pn_history"][row["start"] : row["end"]] for row in pairs.to_dicts()
    }


EXPECTED = {("s1", "Cough"): HISTORY, ("s1", "X-ray"): PLAN, ("s2", "Cough"): "", ("s2", "X-ray"): PLAN}


@pytest.mark.parametrize("shape", SHAPES)
def test_only_its_section_may_earn_an_item(tmp_path, shape):
    exam = read_exam(write_exam(tmp_path, RUBRIC, SHAPES[shape]))
    assert may_earn(exam) == EXPECTED and exam.warnings == ()
    assert exam.notes["pn_history"][0] == f"{HISTORY}\n\n{PLAN}" and own_columns(exam.notes) == ["student"]


def test_naming_one_section_does_not_lose_the_others(tmp_path):
    write_text(write_exam(tmp_path, RUBRIC, COLUMNS) / "exam.toml", '[notes]\npn_history = "History"')
    assert may_earn(remedied(tmp_path, "'Work up' looks like notes")) == EXPECTED
    write_exam(tmp_path, RUBRIC, [[*COLUMNS[0][:2], "HPI", "Plan"], *COLUMNS[1:]])
    write_text(tmp_path / "exam.toml", '[notes]\npn_history = "HPI"')
    assert remedied(tmp_path, "'Plan' looks like notes").notes["pn_history"][0].endswith(PLAN)


def test_a_section_under_another_name_is_not_lost(tmp_path):
    write_exam(tmp_path, RUBRIC, [[*COLUMNS[0][:3], "Plan"], *COLUMNS[1:]])
    exam = remedied(tmp_path, "'Plan' looks like notes")
    assert exam.notes["pn_history"][0].endswith(PLAN) and "no section 'Work-up'" in exam.warnings[0]


def test_a_section_of_few_and_alike_words_that_the_rubric_lacks_is_not_lost(tmp_path):
    rows = [[f"s{at}", 1, HISTORY, PLAN, "1. MI\n2. PE" if at else "1. PE\n2. MI"] for at in range(6)]
    write_exam(tmp_path, RUBRIC, [[*COLUMNS[0], "DDx"], *rows])
    assert remedied(tmp_path, "'DDx' looks like notes").notes["pn_history"][1].endswith("2. PE")


@pytest.mark.parametrize("shape", ["columns", "rows"])
def test_a_rubric_without_sections_gets_the_whole_text(tmp_path, shape):
    write_exam(tmp_path, [row[:2] for row in RUBRIC], SHAPES[shape])
    exam = remedied(tmp_path, "no column for pn_history") if shape == "columns" else read_exam(tmp_path)
    assert exam.notes["pn_history"].to_list() == [f"{HISTORY}\n\n{PLAN}", f"\n\n{PLAN}"] and may_earn(exam) == {}


def test_a_section_written_twice_is_refused(tmp_path):
    rows = [*SHAPES["rows"], ["s1", 1, "History", "again"]]
    assert "row 5: the section 'History' has another text" in refusal(write_exam(tmp_path, RUBRIC, rows))


def test_a_frame_may_have_a_column_for_each_section(tmp_path):
    exam = read_exam(write_exam(tmp_path, RUBRIC, COLUMNS))
    frame = pl.DataFrame({"pn_num": ["s1_1"], "case_num": [1], "History": [HISTORY], "Work-up": [PLAN]})
    for given in (frame, exam.notes.head(1)):
        ranges = evidence_ranges(notes_from_frame(given, exam.rubric), exam.rubric)
        assert ranges.equals(evidence_ranges(exam.notes.head(1), exam.rubric)) and ranges.height == 2


def test_tokens_outside_the_section_lose_their_probability(tmp_path):
    exam = read_exam(write_exam(tmp_path, RUBRIC, COLUMNS[:2]))
    tokens = pl.DataFrame({"start": [0, len(HISTORY) + 2], "end": [3, len(HISTORY) + 7], "probability": 1.0})
    scores = (
        exam.notes.select("note_key").join(exam.rubric.select("feature_key"), how="cross").join(tokens, how="cross")
    )
    assert within_sections(scores, exam.notes, exam.rubric)["probability"].to_list() == [1, 0, 0, 1, 1, 1]
