import csv

import polars as pl
import pytest

from notescore_core.errors import InputError
from notescore_core.exam.exam import LABELS, NOTES, RUBRIC, RULES
from notescore_core.exam.reader import notes_from_frame, read_exam, read_predictions, read_test_pairs
from tests.frames import parse_location
from tests.reader.files import FIRST, SECOND, labels_of, refusal, span, write_csv, write_exam

HEADER = ["id", "case_num", "pn_num", "feature_num", "annotation", "location"]
LABEL_ROWS = [
    HEADER,
    ["00016_000", "0", "00016", "000", "['chest pain', 'pain']", "['11 21', '17 21']"],
    ["00016_001", "0", "00016", "001", "['F']", "['4 5']"],
    ["00016_002", "0", "00016", "002", repr(["feels sick ", "5'10\""]), "['24 34', '49 54']"],
    ["00017_000", "0", "00017", "000", "['chest pain']", "['32 37;15 19']"],
    ["00017_001", "0", "00017", "001", "[]", "[]"],
    ["00017_002", "0", "00017", "002", "", ""],
]


@pytest.fixture
def exam(tmp_path):
    return read_exam(write_exam(tmp_path, labels=LABEL_ROWS))


def test_it_is_read_as_downloaded(exam):
    assert (exam.rubric.schema, exam.notes.schema, exam.labels.schema) == (RUBRIC | RULES, NOTES, LABELS)
    assert exam.notes["pn_history"].to_list() == [FIRST, SECOND, "woman"]
    assert exam.rubric["points"].to_list() == [1.5, 1, 2, 1]
    assert labels_of(exam) == {
        ("16", "000"): [span(FIRST, "chest pain")],
        ("16", "001"): [[4, 5]],
        ("16", "002"): [span(FIRST, "feels sick"), span(FIRST, "5'10\"")],
        ("17", "000"): [span(SECOND, "pain"), span(SECOND, "chest")],
        ("17", "001"): [],
    }
    assert exam.warnings == ()


def test_without_a_train_file_there_are_no_labels(tmp_path):
    labels = read_exam(write_exam(tmp_path)).labels
    assert labels.is_empty() and labels.schema == LABELS


def test_bad_labels_are_reported_together_by_row_without_note_text(tmp_path):
    rows = [
        HEADER,
        ["", "0", "16", "0", "['chest pain']", "['11 900']"],
        ["", "0", "99", "0", "[]", "[]"],
        ["", "0", "16", "100", "[]", "[]"],
        ["", "1", "16", "1", "[]", "[]"],
        ["", "0", "17", "0", "", "left chest"],
        ["", "0", "17", "1", "['worker']", "['15 19']"],
    ]
    message = refusal(write_exam(tmp_path, labels=rows))
    for expected in (
        "train.csv, row 2: the location '11 900' runs past",
        "row 3: there is no note '99'",
        "row 4: the item '100' is not in the rubric of case '0'",
        "row 5: note '16' is in case '0', not '1'",
        "row 6: the location holds words",
        "row 7: the note's words at '15 19' are not the quote",
    ):
        assert expected in message
    assert not any(word in message for word in ("chest", "pain", "worker"))


def test_test_pairs_keep_their_ids_and_order(tmp_path, exam):
    assert read_test_pairs(tmp_path, exam) is None
    write_csv(tmp_path / "test.csv", [HEADER[:4], ["00018_100", "1", "00018", "100"], LABEL_ROWS[1][:4]])
    write_csv(tmp_path / "sample_submission.csv", [["id", "location"], ["00016_000", "0 100"]])
    notes, features = exam.notes["note_key"], exam.rubric["feature_key"]
    assert read_test_pairs(tmp_path, read_exam(tmp_path)).rows() == [
        ("00018_100", notes[2], features[3]),
        ("00016_000", notes[0], features[0]),
    ]


def test_in_predictions_a_blank_is_absent(tmp_path, exam):
    path = write_csv(tmp_path / "p.csv", [["id", "location"], ["00016_000", "9 12;0 3;2 4"], ["17_1", ""]])
    assert read_predictions(path, exam).select("found", "spans", "confidence").rows() == [
        (True, [[0, 4], [9, 12]], None),
        (False, [], None),
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [(["99_0", ""], "no note '99'"), (["18_100", "0 6"], "past the end"), (["16_0", "1 2"], "twice")],
)
def test_bad_predictions_are_refused(tmp_path, exam, row, cause):
    path = write_csv(tmp_path / "p.csv", [["id", "location"], ["00016_000", ""], row])
    with pytest.raises(InputError, match=f"row 3: .*{cause}"):
        read_predictions(path, exam)


def test_a_frame_gets_the_keys_that_the_file_got(exam):
    frame = pl.DataFrame({"pn_num": [16.0, 17.0, 18.0], "case_num": [0, 0, 1], "pn_history": [FIRST, SECOND, "woman"]})
    assert notes_from_frame(frame, exam.rubric).equals(exam.notes)
    assert notes_from_frame(exam.notes, exam.rubric).equals(exam.notes)


def test_a_frame_needs_no_ids_but_needs_known_cases(exam):
    notes = notes_from_frame(pl.DataFrame({"case_num": ["0", "0"], "pn_history": [None, None]}), exam.rubric)
    assert notes.select("pn_num", "pn_history").rows() == [("0", ""), ("1", "")]
    with pytest.raises(InputError, match="row 2: the case '7'"):
        notes_from_frame(pl.DataFrame({"case_num": [0, 7], "pn_history": ["a", "b"]}), exam.rubric)
    with pytest.raises(InputError, match="pn_history"):
        notes_from_frame(pl.DataFrame({"case_num": [0], "text": ["a"]}), exam.rubric)


def test_a_public_corpus_keeps_every_offset(shared_data):
    exam = read_exam(shared_data / "maccrobat")
    with (shared_data / "maccrobat" / "train.csv").open(encoding="utf-8", newline="") as file:
        written = [[list(span) for span in parse_location(row["location"])] for row in csv.DictReader(file)]
    assert exam.labels["spans"].to_list() == written
    assert exam.warnings == ()
