import textwrap

import pytest

from notescore_core.exam.reader import read_exam, read_notes, read_predictions
from notescore_core.exam.spans import pair_id
from tests.reader.files import labels_of, refusal, write_csv, write_exam, write_text, write_workbook

RUBRIC = [
    ["Station", "Item", "Description", "Marks"],
    ["Chest pain", "1", "Radiates", "2"],
    ["Chest pain", "2", "Sweating", "1"],
    ["Headache", "1", "Aura", "1"],
]
NOTES = [
    ["Student ID", "Station", "Note"],
    ["007", "Chest pain", "goes to arm"],
    ["007", "Headache", "zigzags"],
    ["S_2", "Chest pain", "clammy"],
    ["S_2", "Headache", ""],
]
WIDE = [["Student ID", "Chest pain note", "headache"], ["007", "goes to arm", "zigzags"], ["S_2", "clammy", ""]]


@pytest.fixture(scope="module")
def school(tmp_path_factory):
    return read_exam(write_exam(tmp_path_factory.mktemp("school"), RUBRIC, NOTES))


def same_notes(notes, school):
    return notes.sort("pn_num").equals(school.notes.sort("pn_num"))


def test_ids_are_derived(school):
    assert school.rubric.select("feature_num", "feature_text", "points").rows() == [
        ("Chest pain_1", "Radiates", 2),
        ("Chest pain_2", "Sweating", 1),
        ("Headache_1", "Aura", 1),
    ]
    assert school.notes.select("pn_num", "student", "pn_history").rows() == [
        ("7_Chest pain", "007", "goes to arm"),
        ("7_Headache", "007", "zigzags"),
        ("S_2_Chest pain", "S_2", "clammy"),
        ("S_2_Headache", "S_2", ""),
    ]


def test_derived_ids_come_back_from_a_submission(tmp_path, school):
    pairs = school.notes.join(school.rubric, on="case_num")
    rows = [[pair_id(*ids), ""] for ids in pairs.select("pn_num", "feature_num").rows()]
    read = read_predictions(write_csv(tmp_path / "p.csv", [["id", "location"], *rows]), school)
    assert read.select("note_key", "feature_key").equals(pairs.select("note_key", "feature_key"))


def test_next_terms_note_under_the_same_id_has_another_key(tmp_path, school):
    notes = read_notes(write_csv(tmp_path / "n.csv", [NOTES[0], ["7", "Headache", "new"], NOTES[1]]), school.rubric)
    assert notes["note_key"].is_in(school.notes["note_key"].to_list()).to_list() == [False, True]
    assert notes["student"].to_list() == ["7", "7"]


def test_a_column_a_case(tmp_path, school):
    assert same_notes(read_exam(write_exam(tmp_path, RUBRIC, WIDE)).notes, school)


def test_a_column_of_notes_under_an_unknown_case_is_not_passed_over(tmp_path, school):
    notes = [["Student ID", "Chest pain", "Q2"], ["1", "x", "long " * 30]]
    assert "the column 'Q2' looks like notes" in refusal(write_exam(tmp_path, RUBRIC, notes))
    write_text(tmp_path / "exam.toml", '[cases]\nQ2 = "Headache"')
    assert read_exam(tmp_path).notes["case_num"].to_list() == ["Chest pain", "Headache"]


def test_a_remarks_column_is_not_taken_for_the_notes(tmp_path):
    notes = [["Student", "Station", "Notes", "Write-up"], ["1", "Headache", "came late", "long " * 30]]
    assert "the column 'Write-up' looks like notes" in refusal(write_exam(tmp_path, RUBRIC, notes))


def test_a_sheet_a_case(tmp_path, school):
    cases = ("Chest pain", "Headache")
    rubric = {case: [RUBRIC[0][1:], *(row[1:] for row in RUBRIC if row[0] == case)] for case in cases}
    notes = {f"Station {case}": [NOTES[0][::2], *(row[::2] for row in NOTES if row[1] == case)] for case in cases}
    write_workbook(tmp_path / "Rubric.xlsx", rubric)
    write_workbook(tmp_path / "Notes.xlsx", {"About": [["Exported"]], **notes, "Old": NOTES}, hidden=["Old"])
    exam = read_exam(tmp_path)
    assert exam.rubric.equals(school.rubric) and same_notes(exam.notes, school)
    assert "sheet 'About': not read" in exam.warnings[0] and "sheet 'Old': not read" in exam.warnings[0]


def test_a_sheet_of_notes_for_no_known_case_is_refused(tmp_path):
    sheets = {name: [["Student", "Note"], ["1", "x"]] for name in ("Headache", "Chest pian")}
    write_workbook(write_exam(tmp_path, RUBRIC, None) / "notes.xlsx", sheets)
    assert "sheet 'Chest pian': no column for case_num" in refusal(tmp_path)


@pytest.mark.parametrize("name", ["{case}/{student}.txt", "{student} - {case}.TXT"])
def test_a_folder_of_text_files(tmp_path, school, name):
    folder = write_exam(tmp_path, RUBRIC, None) / "patient_notes"
    for student, case, text in NOTES[1:]:
        write_text(folder / name.format(student=student, case=case), "\ufeff" + text)
    write_text(folder / ".DS_Store", "")
    assert same_notes(read_exam(tmp_path).notes, school)
    write_text(folder / "Headache" / "9.doc", "")
    write_text(folder / "10.txt", "")
    message = refusal(tmp_path)
    assert "9.doc: not a .txt, .docx or .pdf file" in message and "10.txt: its path names no case" in message


def test_text_files_keep_their_line_ends_and_take_labels_by_their_names(tmp_path):
    write_exam(tmp_path, RUBRIC, None, [["pn_num", "case_num", "feature_num", "location"], [16, "Headache", 1, "3 4"]])
    write_text(tmp_path / "notes" / "Headache" / "16.txt", "a\r\nb")
    exam = read_exam(tmp_path)
    assert exam.notes["pn_history"][0] == "a\r\nb"
    assert labels_of(exam) == {("16_Headache", "Headache_1"): [[3, 4]]}


def test_a_rubric_with_merged_cells_totals_and_no_numbers(tmp_path, school):
    rubric = [
        ["Case", "Item", "Points"],
        ["Chest pain", "Radiates", "2"],
        ["", "Sweating", "1"],
        ["", "Subtotal", "3"],
        ["Headache", "", ""],
        ["", "Aura", "1"],
        ["Total", "", "4"],
    ]
    labels = [["Student", "Item", "Found"], ["7", "aura", "no"]]
    exam = read_exam(write_exam(tmp_path, rubric, NOTES, labels))
    assert exam.rubric.drop("feature_num").equals(school.rubric.drop("feature_num"))
    assert labels_of(exam) == {("7_Headache", "Headache_item1"): []}
    assert "the item '1'" in refusal(write_exam(tmp_path, rubric, NOTES, [labels[0], ["7", "1", "no"]]))


def test_numbers_that_may_be_points_are_pointed_out(tmp_path):
    exam = read_exam(write_exam(tmp_path, [[*RUBRIC[0][:3], "Worth"], *RUBRIC[1:]], NOTES))
    assert "every item is worth 1 point; the numbers under 'Worth'" in exam.warnings[0]


def test_labels_by_student_station_and_item(tmp_path):
    labels = [["Student", "Station", "Item", "Mark"], ["7", "chest pain", "1", "2"], ["7", "Headache", "1.0", "0"]]
    assert labels_of(read_exam(write_exam(tmp_path, RUBRIC, NOTES, labels))) == {
        ("7_Chest pain", "Chest pain_1"): None,
        ("7_Headache", "Headache_1"): [],
    }
    without_station = [[row[0], *row[2:]] for row in labels]
    assert "has 2 notes with an item '1'" in refusal(write_exam(tmp_path, RUBRIC, NOTES, without_station))


def test_the_missing_column_message_shows_settings_that_work(tmp_path, school):
    message = refusal(write_exam(tmp_path, RUBRIC, [["Student ID", "Station", "Befund"], *NOTES[1:]]))
    assert "The headers found are 'Student ID', 'Station', 'Befund'" in message
    settings = textwrap.dedent(message.split("\n", 1)[1])
    write_text(tmp_path / "exam.toml", settings.replace("your header", "befund"))
    assert same_notes(read_exam(tmp_path).notes, school)
    later = write_csv(tmp_path / "later.csv", [["student", "case_num", "pn_history"], *NOTES[1:]])
    assert same_notes(read_notes(later, school.rubric, tmp_path), school)


def test_two_columns_that_could_be_the_notes_are_not_guessed_between(tmp_path):
    notes = [[*NOTES[0], "Response"], [*NOTES[1], "x"]]
    assert "'Note', 'Response' could each be pn_history" in refusal(write_exam(tmp_path, RUBRIC, notes))


def test_settings_name_files_and_sheets(tmp_path, school):
    write_workbook(tmp_path / "OSCE.xlsx", {"Key": RUBRIC, "Export": [["Who", "Where", "What"], *NOTES[1:]]})
    settings = """
        rubric = { file = "OSCE.xlsx", sheet = "Key" }
        notes = { file = "OSCE.xlsx", sheet = "export", student = "Who", case_num = "Where", pn_history = "What" }
    """
    write_text(tmp_path / "exam.toml", settings)
    exam = read_exam(tmp_path)
    assert exam.rubric.equals(school.rubric) and same_notes(exam.notes, school)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ('[notes]\ntext = "Note"', "unknown key 'text'"),
        ('[note]\nstudent = "x"', "'note' is not a section"),
        ("[notes]\nstudent = 3", "is not text"),
        ("[notes]\nstudent = Who", "line 2"),
        ('[labels]\nfile = "marks.xlsx"', "'marks.xlsx', which does not exist"),
        ('[rubric]\npoints = "Worth"', "no column for 'Worth' (points in exam.toml)"),
        ('[rubric]\nsheet = "Key"', "has no sheet 'Key'"),
        ("format = 2", "Upgrade"),
    ],
)
def test_bad_settings_are_refused(tmp_path, settings, cause):
    write_text(write_exam(tmp_path, RUBRIC, NOTES) / "exam.toml", settings)
    assert cause in refusal(tmp_path)


def test_a_missing_file_is_named_beside_those_found(tmp_path):
    message = refusal(write_exam(tmp_path, notes=None))
    assert "patient_notes.csv" in message and "The folder holds: features.csv" in message
