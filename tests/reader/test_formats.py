import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from notescore_core.errors import InputError
from notescore_core.exam.reader import read_exam, read_notes, read_rubric
from notescore_core.exam.reading.limits import MAX_FEATURES_PER_CASE, MAX_NOTE_CHARACTERS
from tests.reader.files import FIRST, NOTES, RUBRIC, refusal, write_csv, write_exam, write_text, write_workbook


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return read_exam(write_exam(tmp_path_factory.mktemp("clean")))


def untidy(rows):
    header = [f" {name.replace('_', ' ').title()} " for name in rows[0]]
    return [["Spring exam, 2nd year"], [], header, rows[1], [""] * len(header), rows[2], header, *rows[3:], [" "]]


def parquet(path, rows):
    pl.DataFrame(rows[1:], schema=rows[0], orient="row").write_parquet(path.with_suffix(".parquet"))


def spaced(path, rows):
    lines = (", ".join('"' + cell.replace('"', '""') + '"' for cell in row) for row in rows)
    write_text(path, "\n".join(lines))


WRITERS = {
    "byte-order mark": lambda path, rows: write_csv(path, rows, "utf-8-sig"),
    "semicolons": lambda path, rows: write_csv(path, untidy(rows), delimiter=";"),
    "tsv": lambda path, rows: write_csv(path.with_suffix(".TSV"), rows, delimiter="\t"),
    "old Mac line ends": lambda path, rows: write_csv(path, rows, lineterminator="\r"),
    "trailing delimiters": lambda path, rows: write_csv(path, [rows[0], *([*row, ""] for row in rows[1:])]),
    "reversed columns": lambda path, rows: write_csv(path, [row[::-1] for row in rows]),
    "spaces after commas": spaced,
    "workbook": lambda path, rows: write_workbook(path.with_suffix(".xlsx"), {"Sheet1": untidy(rows), "Empty": []}),
    "parquet": parquet,
}


@pytest.mark.parametrize("form", WRITERS)
def test_every_form_gives_the_clean_result(tmp_path, clean, form):
    WRITERS[form](tmp_path / "features.csv", RUBRIC)
    WRITERS[form](tmp_path / "patient_notes.csv", NOTES)
    exam = read_exam(tmp_path)
    assert exam.rubric.equals(clean.rubric) and exam.notes.equals(clean.notes)
    assert exam.warnings == ()


texts = st.lists(st.text(st.sampled_from("ab é🙂\r\n\t,;|\"'=\\ \u2028"), max_size=12), min_size=1, max_size=4)


@given(texts, st.sampled_from(["semicolons", "tsv", "byte-order mark", "workbook", "parquet"]))
def test_note_text_survives_character_for_character(tmp_path_factory, clean, texts, form):
    folder = tmp_path_factory.mktemp("notes")
    texts = [*texts, "last"]
    WRITERS[form](folder / "n.csv", [NOTES[0], *([f"n{at}", "0", text] for at, text in enumerate(texts))])
    assert read_notes(next(folder.iterdir()), clean.rubric)["pn_history"].to_list() == texts


def test_numeric_cells_are_the_same_ids(tmp_path, clean):
    numeric = [NOTES[0], *([float(number), int(case), text] for number, case, text in NOTES[1:])]
    write_workbook(tmp_path / "n.xlsx", {"Notes": numeric})
    parquet(tmp_path / "n", numeric)
    write_csv(tmp_path / "n.csv", numeric)
    assert all(read_notes(path, clean.rubric).equals(clean.notes) for path in tmp_path.iterdir())


def test_a_text_id_after_many_numbers_is_kept(tmp_path, clean):
    rows = [NOTES[0], *([number, 0, "x"] for number in range(1500)), ["resit-1", 0, "NULL"]]
    notes = read_notes(write_workbook(tmp_path / "n.xlsx", {"Notes": rows}), clean.rubric)
    assert notes.select("pn_num", "pn_history").row(-1) == ("resit-1", "NULL")


def test_extra_columns_are_carried_even_when_their_names_are_taken(tmp_path):
    notes = [[*NOTES[0], "site", "Points", "site", ""], ["1", "0", "", "007", "9", "b", "late"]]
    assert read_exam(write_exam(tmp_path, notes=notes)).notes.drop("note_key").to_dicts() == [
        {"pn_num": "1", "case_num": "0", "pn_history": ""}
        | {"site": "007", "Points (notes)": "9", "site (notes)": "b", "column 7": "late"}
    ]


@pytest.mark.parametrize(("cell", "points"), [("0,5", 0.5), (" 2 ", 2), ("5E-01", 0.5), ("0", 0), ("", 1)])
def test_points(tmp_path, cell, points):
    warnings = []
    rubric = read_rubric(write_exam(tmp_path, [*RUBRIC, ["101", "1", "Age", cell]]), warnings.append)
    assert rubric["points"][-1] == points
    assert len(warnings) == (cell == "")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (["101", "1", "Age", "two"], "the points are 'two'"),
        (["101", "1", "Age", "nan"], "the points are 'nan'"),
        (["101", "1", "Age", "1,000"], "could mean two things"),
        (["101", "1", " female", "1"], "already has this wording"),
        (["0100", "1", "Age", "1"], "already has an item '0100'"),
        (["101", "1", "", "1"], "wording is blank"),
        (["101", "", "Age", "1"], "case is blank"),
    ],
)
def test_a_bad_rubric_row_is_refused(tmp_path, row, cause):
    message = refusal(write_exam(tmp_path, [*RUBRIC, row]))
    assert "features.csv, row 6: " in message and cause in message


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("3,0,secret, with a comma", "the header has 3 cells and this row has 4"),
        ("secret second line", "this row has 1"),
        ('3,0,"secret never closed', "quotation mark"),
        ("1,0,secret other text", "note '1' has another text at"),
        (",0,secret", "id or student is blank"),
        ("3,9,secret", "the case '9' is not in the rubric"),
        ("1.23457E+11,0,secret", "rounded by a spreadsheet"),
        ("3,0,#NAME?", "spreadsheet error"),
        ("3,0," + "secret" * MAX_NOTE_CHARACTERS, "The limit is 30,000"),
    ],
    ids=lambda value: value[:25],
)
@pytest.mark.parametrize("rest", ["4,0,plain\n", '4,0,"quoted"\n'])
def test_no_student_is_dropped_silently(tmp_path, line, cause, rest):
    write_exam(tmp_path, notes=None)
    write_text(tmp_path / "patient_notes.csv", f'pn_num,case_num,pn_history\n1,0,"two\nlines"\n\n{line}\n{rest}')
    message = refusal(tmp_path)
    assert "patient_notes.csv, row 4: " in message and cause in message and "secret" not in message


def test_workbook_errors_name_the_sheet_and_its_row(tmp_path):
    with xlsxwriter.Workbook(write_exam(tmp_path, notes=None) / "notes.xlsx") as book:
        sheet = book.add_worksheet("Export")
        sheet.write_row("B3", NOTES[0])
        sheet.write_row("B5", [1, 0])
        sheet.write_formula("D5", "=-pain", None, "#NAME?")
    assert "notes.xlsx, sheet 'Export', row 5: a cell is a spreadsheet error" in refusal(tmp_path)


def test_a_repeated_row_counts_once_unless_it_is_another_students(tmp_path):
    exam = read_exam(write_exam(tmp_path, notes=[*NOTES, ["016", "0", FIRST]]))
    assert exam.notes.height == 3 and "row 5: left out, as note '016' repeats" in exam.warnings[0]
    notes = [[*NOTES[0], "student"], ["1", "0", "", "Ana"], ["1", "0", "", "Bo"]]
    assert "another student" in refusal(write_exam(tmp_path, notes=notes))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_get_advice(tmp_path, encoding):
    write_csv(write_exam(tmp_path) / "patient_notes.csv", [NOTES[0], ["1", "0", "Café"]], encoding)
    assert "patient_notes.csv: the text is not UTF-8. Save it again" in refusal(tmp_path)


@pytest.mark.parametrize("name", ["n.xlsx", "n.parquet", "n.docx"])
def test_a_file_that_is_not_what_it_says_is_refused(tmp_path, clean, name):
    with pytest.raises(InputError, match=name):
        read_notes(write_text(tmp_path / name, "pn_num,case_num,pn_history\n"), clean.rubric)


def test_two_files_for_one_table_are_refused_but_lock_files_are_not(tmp_path):
    write_text(write_exam(tmp_path) / "~$features.xlsx", "")
    write_text(tmp_path / "._features.csv", "")
    assert read_exam(tmp_path).rubric.height == 4
    write_workbook(tmp_path / "Features.xlsx", {"Sheet1": RUBRIC})
    message = refusal(tmp_path)
    assert "Features.xlsx" in message and "features.csv" in message


def test_limits_on_features_and_file_size(tmp_path, monkeypatch):
    many = [RUBRIC[0], *([n, 0, f"item {n}", 1] for n in range(MAX_FEATURES_PER_CASE + 1))]
    assert "has 501 items" in refusal(write_exam(tmp_path, many))
    monkeypatch.setattr("notescore_core.exam.reading.user_files.MAX_FILE_BYTES", 5000)
    assert "over the limit of 5,000" in refusal(tmp_path)


def test_a_file_without_a_header_is_not_quoted_back(tmp_path):
    message = refusal(write_exam(tmp_path, notes=[["1", "0", "secret"]]))
    assert "no header row" in message and "secret" not in message


def test_a_table_under_its_other_name_is_not_passed_over_in_silence(tmp_path):
    write_csv(write_exam(tmp_path) / "Notes.csv", NOTES)
    assert "Notes.csv: not read, because patient_notes.csv is" in read_exam(tmp_path).warnings[0]
