"""The shapes that quiz, survey and form systems export."""

import pytest

from notescore_core.exam.decisions import Mark
from notescore_core.exam.exam import own_columns
from notescore_core.exam.home import Home
from notescore_core.exam.identity import feature_key, note_key
from notescore_core.exam.reader import read_exam
from tests.reader.files import aged, labels_of, paste, refusal, remedied, span, write_csv, write_exam, write_text

RUBRIC = [["Station", "Item", "Points"], [1, "Cough", 1], [2, "Rash", 1]]
ONE_CASE = RUBRIC[:2]
A, B, C, D = (f"Patient reports {what} since Monday, " * 3 for what in ("cough", "rash", "wheeze", "itch"))
CLEAN = [("s1", "1", A), ("s1", "2", B), ("s2", "1", C), ("s2", "2", D)]
WIDE = [["Student", "Station 1", "Station 2"], ["s1", A, B], ["s2", C, D]]
QUESTION = "9102: Write your note on the woman whom you have just seen, with a history, an examination and a plan (é)."


def written(exam):
    return sorted(exam.notes.select("student", "case_num", "pn_history").rows())


def left_out(exam):
    return "\n".join(row for reading in exam.readings for row in reading.left_out)


@pytest.mark.parametrize("result", ["Pass", "7/10", "0.0", "B+"])
def test_results_under_a_cases_name_are_not_notes(tmp_path, result):
    exam = read_exam(write_exam(tmp_path, ONE_CASE, [["Student", "Note", "Station 1"], ["s1", A, result]]))
    assert written(exam) == CLEAN[:1] and exam.notes["Station 1"].item() == result
    write_text(tmp_path / "exam.toml", '[notes]\npn_history = "Station 1"')
    assert "'Station 1' holds grades, not notes" in refusal(tmp_path)


def test_the_named_column_wins_over_one_headed_like_a_case(tmp_path):
    write_exam(tmp_path, ONE_CASE, [["Student", "Note", "Station 1"], ["s1", A, "Dr Okoro"]])
    assert written(remedied(tmp_path, "'Note' looks like notes")) == CLEAN[:1]
    write_text(tmp_path / "exam.toml", '[notes]\npn_history = "Note"')
    assert written(read_exam(tmp_path)) == CLEAN[:1]


def test_a_canvas_quiz_with_one_question(tmp_path):
    header = ["name", "id", "sis_id", "section", "attempt", QUESTION, "1", "score"]
    write_exam(tmp_path, ONE_CASE, [header, ["Al Bo", 41, "s1", "Year 2", 1, A, 0.0, 0.0]])
    exam = remedied(tmp_path, "no column for pn_history")
    assert written(exam) == CLEAN[:1] and exam.notes.select("pn_num", "section").row(0) == ("41", "Year 2")


@pytest.mark.parametrize("score", [0, ""])
def test_a_canvas_quiz_with_a_question_for_each_case(tmp_path, score):
    header = ["name", "id", "sis_id", QUESTION, "1", f"{QUESTION} Second.", "1"]
    write_exam(tmp_path, RUBRIC, [header, ["Al", 41, "s1", A, score, B, score], ["Al", 42, "s2", C, score, D, score]])
    if score == "":  # then the two columns headed 1 could be empty notes on case 1
        paste(tmp_path, refusal(tmp_path))
    assert written(remedied(tmp_path, "If each column is a case" if score == 0 else "could each be")) == CLEAN


def test_a_student_in_two_classes_does_not_write_twice(tmp_path):
    rows = [["s1", "Year 2", A], ["s1", "Resits", A], ["s2", "Year 2", C], ["s3", "Year 2", D]]
    assert written(read_exam(write_exam(tmp_path, ONE_CASE, [["Student", "Section", "Note"], *rows])))[0] == CLEAN[0]


@pytest.mark.parametrize(
    "blank", ["-", "'-", ".", " — ", "N/A", "<Unanswered>", "[No Answer Given]", "<p><br></p>", "0"]
)
def test_what_stands_for_no_answer_is_an_empty_note(tmp_path, blank):
    exam = read_exam(write_exam(tmp_path, RUBRIC, [*WIDE[:2], ["s2", C, blank]]))
    assert written(exam) == [*CLEAN[:3], ("s2", "2", "")]


@pytest.mark.parametrize(
    "extra",
    [
        [["Start Date", "Progress", "Who?", "Write a note", "Write another"], ['{"ImportId":"x"}'] * 5],
        [["Start Date", "Progress", "Who?", "Write a note", "Write another"]],
        [["", "", "Enter your student number", "Write a note", "Write another"]],
        [["Startdatum", "Fortschritt", "Matrikelnummer", "Erster Fall", "Zweiter Fall"]],
        [["a", "b", "c", "d", "e"], ["{'ImportId': 'x'}"] * 5],
    ],
)
def test_rows_of_questions_under_the_header_are_left_out(tmp_path, extra):
    notes = [
        ["StartDate", "Progress", "Q1", "Q2", "Q3"],
        *extra,
        *(["2026-05-04 09:40", 100, *row] for row in WIDE[1:]),
    ]
    write_text(
        write_exam(tmp_path, RUBRIC, notes) / "exam.toml", '[notes]\nstudent = "Q1"\n[cases]\nQ2 = "1"\nQ3 = "2"'
    )
    exam = read_exam(tmp_path)
    assert written(exam) == CLEAN and left_out(exam).count("part of the header") == len(extra)


@pytest.mark.parametrize(
    "row",
    [
        ["Total", 2, 2],
        ["Overall average", "-", "-"],
        ["Count:", "2 notes", "2 notes"],
        ["", 2, 2],
        ["Gesamt", 2, "100%"],
    ],
)
def test_a_row_of_totals_is_left_out(tmp_path, row):
    exam = read_exam(write_exam(tmp_path, RUBRIC, [*WIDE, row]))
    assert written(exam) == CLEAN and "row 4" in left_out(exam) and "row 4: left out" in exam.warnings[0]


@pytest.mark.parametrize("name", ["Sum Yi", "Max", "Id Rahman"])
def test_a_student_who_wrote_nothing_is_no_total_or_header(tmp_path, name):
    exam = read_exam(write_exam(tmp_path, RUBRIC, [WIDE[0], [name, "", "-"], *WIDE[1:]]))
    assert written(exam) == [(name, "1", ""), (name, "2", ""), *CLEAN]


def test_a_students_own_row_without_a_note_is_left_out(tmp_path):
    exam = read_exam(write_exam(tmp_path, RUBRIC, [["Student", "Case", "Note"], ["s1", "", ""], *CLEAN]))
    assert written(exam) == CLEAN and "row 2: it has no note" in left_out(exam)


@pytest.mark.parametrize(
    ("typed", "text"),
    [
        ('<p dir="ltr" style="a: b;">no&nbsp;<b>fev</b>er</p>\r\n<p>BP &lt;90</p>', "no fever\nBP <90"),
        ("<style>p {x}</style><!-- Word --><ul><li>cough</li><li>rash<o:p></o:p></li></ul>", "cough\nrash"),
        ("<!DOCTYPE html><html><body><p title='a>b'>cough</p><script>x</script></body></html>", "cough"),
        ("onset <a week ago<br/>BP >140, N&V", "onset <a week ago\nBP >140, N&V"),
        ("onset <a week ago,\r\nBP >140", "onset <a week ago,\r\nBP >140"),
        ("\x02no fever\x0bcough\x1frash", " no fever\ncough rash"),
    ],
)
def test_markup_and_control_characters_are_not_the_students_words(tmp_path, typed, text):
    assert written(read_exam(write_exam(tmp_path, ONE_CASE, [["Student", "Note"], ["s1", typed]]))) == [
        ("s1", "1", text)
    ]


def test_decisions_made_on_the_text_as_exported_still_count(tmp_path):
    exported = '<p dir="ltr">N&amp;V,&nbsp;dry</p>\r\n<p><b>cough</b> since Monday, and a cough at night</p>'
    notes = [["Student", "Note"], ["s1", exported], ["s2", "-"], ["s3", ""]]
    home, item = Home.open(write_exam(tmp_path, ONE_CASE, notes)), feature_key("1", "Cough")
    for student, text, spans in (
        ("s1", exported, [span(exported, 'ltr">N&amp;V'), span(exported, "dry</p>\r\n<p><b>cough</")]),
        ("s2", "-", []),
        ("s3", f"\0{exported}", []),
    ):
        home.log.add(note_key(f"{student}_1", "1", text), [Mark(item, bool(spans), spans)], "review", "Al", None)
    exam = home.read_exam()
    first, *others = (spans for _, spans in sorted(labels_of(exam).items()))
    assert [exam.notes["pn_history"][0][start:end] for start, end in first] == ["N&V", "dry\ncough"]
    assert others == [[], []] and exam.warnings == () and own_columns(exam.notes) == ["student"]


def test_control_characters_shift_no_sentencepiece_offset(tmp_path, tiny_deberta):
    from notescore_core.model.tokens import NoteTokenizer

    notes = [["Student", "Note"], ["a", "\x01\x0bchest pain\x0bno fever"], ["b", "  chest pain\nno fever"]]
    texts = read_exam(write_exam(tmp_path, ONE_CASE, notes)).notes["pn_history"]
    odd, plain = NoteTokenizer.from_encoder(tiny_deberta).tokenize("ab", "11", texts)
    assert odd.ids.tolist() == plain.ids.tolist() and odd.offsets.tolist() == plain.offsets.tolist()


def test_a_student_is_one_however_the_id_was_typed(tmp_path):
    notes = [["Student", "Case", "Note"], ["s1", 1, A], ["S 1 ", 2, B]]
    labels = [["Student", "Case", "Item", "Found"], ["S1", 2, "Rash", "no"]]
    exam = read_exam(write_exam(tmp_path, RUBRIC, notes, labels))
    assert written(exam) == CLEAN[:2] and exam.labels.height == 1


def test_a_forms_row_number_is_not_the_student(tmp_path):
    notes = [["ID", "Email", "Name", "Case", "Note"], *([at, row[0], "Al", *row[1:]] for at, row in enumerate(CLEAN))]
    exam = read_exam(write_exam(tmp_path, RUBRIC, notes))
    assert written(exam) == CLEAN and exam.notes["pn_num"].to_list() == ["0", "1", "2", "3"]


@pytest.mark.parametrize("email", ["anonymous", "anonym", ""])
def test_an_anonymous_form_does_not_split_its_students(tmp_path, email):
    notes = [["ID", "Email", "Matric", "Case", "Note"], *([at, email, *row] for at, row in enumerate(CLEAN))]
    assert written(remedied(write_exam(tmp_path, RUBRIC, notes), "no column for student")) == CLEAN
    write_text(tmp_path / "exam.toml", '[notes]\nstudent = ""')
    assert "student" not in read_exam(tmp_path).notes.columns


def test_a_note_without_its_student_is_named(tmp_path):
    notes = [["Note ID", "Student", "Case", "Note"], [1, *CLEAN[0]], [2, "", *CLEAN[1][1:]]]
    assert "row 3: the student is blank" in read_exam(write_exam(tmp_path, RUBRIC, notes)).warnings[0]


RETAKES = {
    "in words": [["Student", "Case", "Attempt", "Note"], ["s1", 1, "Attempt 2", C], ["s1", 1, "Attempt 1", A]],
    "note ids": [["Note ID", "Student", "Case", "Attempt", "Note"], [7, "s1", 1, 2, C], [3, "S1", 1, 1, A]],
    "rows alone": [["Student", "Case", "Note"], ["s1", 1, A], ["s1", 1, C], ["s1", 1, ""]],
    "form": [["ID", "Email", "Station 1"], [1, "s1", A], [2, "s1", C]],
}


@pytest.mark.parametrize("shape", RETAKES)
def test_a_second_attempt_needs_a_setting(tmp_path, shape):
    exam = remedied(write_exam(tmp_path, ONE_CASE, RETAKES[shape]), "has another note on case '1'")
    assert exam.notes["pn_history"].to_list() == [C] and left_out(exam)
    write_text(tmp_path / "exam.toml", '[notes]\nattempt = "first"')
    assert read_exam(tmp_path).notes["pn_history"].to_list() == [A]


def test_attempts_are_not_mixed_but_cases_sent_one_at_a_time_are_joined(tmp_path):
    notes = [WIDE[0], ["s1", C, B], ["s1", A, "-"], ["s2", C, ""], ["s2", "", D]]
    assert written(remedied(write_exam(tmp_path, RUBRIC, notes), "attempt")) == [CLEAN[0], ("s1", "2", ""), *CLEAN[2:]]


def test_a_resit_in_incoming_never_splits_the_student_unasked(tmp_path):
    header, second, first = RETAKES["note ids"]
    aged(write_csv(write_exam(tmp_path, ONE_CASE, [header, first]) / "incoming" / "resit.csv", [header, second]))
    exam = read_exam(tmp_path)
    assert exam.notes.height == 1 and [file.why for file in exam.left_out] == ["it has an error"]
    write_text(tmp_path / "exam.toml", '[notes]\nattempt = "each"')
    assert read_exam(tmp_path).notes.height == 2


def test_text_that_is_not_scored_is_named_until_the_columns_are_listed(tmp_path):
    exam = read_exam(write_exam(tmp_path, ONE_CASE, [["Student", "Note", "Plan"], ["s1", A, "rest, fluids, review"]]))
    assert "the text under 'Plan' is not scored" in exam.warnings[0]
    assert read_exam(paste(tmp_path, exam.warnings[0])).warnings == ()


def test_a_rubric_without_cases_is_one_case(tmp_path):
    write_exam(tmp_path, [row[1:] for row in RUBRIC], [["Student", "Case", "Note"], ["s1", "Gout", A]])
    assert written(remedied(tmp_path, "the case 'Gout' is not in the rubric")) == CLEAN[:1]
