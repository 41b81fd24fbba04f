"""Marks as points, as grids, and from more than one rater."""

import pytest

from notescore_core.exam.reader import read_exam
from tests.reader.files import labels_of, refusal, remedied, write_exam, write_text

RUBRIC = [["No", "Item", "Points"], [1, "Calf swelling", 2], [2, "Smoker", 1]]
NOTES = [["Student", "Note"], ["s1", "calf swollen"], ["s2", "smokes"]]
MARKED = {("s1_1", "1"): None, ("s1_1", "2"): [], ("s2_1", "2"): None}


def marked(folder, labels, rubric=RUBRIC):
    return write_exam(folder, rubric, NOTES, labels)


@pytest.mark.parametrize(
    "labels",
    [
        [["Student", "Calf swelling", "smoker"], ["s1", 1, 0], ["s2", "", 1]],
        [["Student", "Item 1", "2. Smoker", "Score"], ["s1", 2, 0, 2], ["s2", "", 1, 1]],
        [["Name", "1", "Q2"], ["s1", "yes", "no"], ["s2", "", "✓"]],
        [["Item", "s1", "S2"], ["Calf swelling", "y", ""], [2, "n", "y"]],
        [["Student", "Calf swelling (2 pts)", "Smoker [1]", "Evidence"], ["s1", 2, 0, "good"], ["s2", "", 1, ""]],
        [["Student", "Item", "Score"], ["s1", 1, "2.0"], ["s1", 2, 0], ["s2", 2, 1]],
    ],
)
def test_grids_and_points_give_the_same_marks(tmp_path, labels):
    assert labels_of(read_exam(marked(tmp_path, labels))) == MARKED


def test_a_grids_column_that_names_no_item_is_named(tmp_path):
    exam = read_exam(marked(tmp_path, [["Student", "Calf swelling", "Smokre"], ["s1", 0, 1]]))
    assert "the columns 'Smokre' are not read" in exam.warnings[0]


@pytest.mark.parametrize(
    "labels",
    [
        [["Student", 1, 2], ["s1", 1, 0], ["s2", "", 1], ["Total", 7, 9]],
        [["Wording", "s1", "s2"], ["Calf swelling", 2, ""], ["Smoker", 0, 1], ["Total score", 2, 1]],
        [["Student", "Item", "Mark"], ["s1", 1, 2], ["s1", 2, 0], ["s1", "Total", 2], ["s2", 2, 1]],
    ],
)
def test_a_row_of_totals_is_no_mark(tmp_path, labels):
    exam = read_exam(marked(tmp_path, labels))
    assert labels_of(exam) == MARKED and "row 4: it is a total" in exam.readings[-1].left_out[0]


def test_a_grids_one_on_an_item_of_two_points_is_pointed_out(tmp_path):
    exam = read_exam(marked(tmp_path, [["Student", 1, 2], ["s1", 1, 0], ["s2", "", 1]]))
    assert labels_of(exam) == MARKED and "earns all the points of the items '1'." in exam.warnings[0]
    assert read_exam(marked(tmp_path, [["Student", 1, 2], ["s1", "yes", 0], ["s2", "", 1]])).warnings == ()


def test_numbers_that_are_not_read_are_named(tmp_path):
    labels = [["Student", "Item", "Found", "Von", "Bis", "Remark"], ["s1", 1, "no", 0, 4, "vague"]]
    assert "the columns 'Von', 'Bis' are not read" in read_exam(marked(tmp_path, labels)).warnings[0]


def test_part_of_an_items_points_never_earns_them_all(tmp_path):
    grid = [["Student", "Calf swelling", "Smoker"], ["s1", 2, 0], ["s2", 1, 1]]
    assert "row 3: the mark is 1, and the item is worth 2" in refusal(marked(tmp_path, grid))
    marked(tmp_path, [["Student", "Item", "Mark", "Evidence"], ["s1", 1, 1, "calf"]])
    assert labels_of(remedied(tmp_path, "the mark is 1, and the item is worth 2")) == {("s1_1", "1"): [[0, 4]]}


@pytest.mark.parametrize("short", ["1.1", "1,1"])
def test_an_item_number_that_may_have_lost_its_zero_is_refused(tmp_path, short):
    rubric = [RUBRIC[0], [short, "Calf swelling", 1], [f"{short}0", "Smoker", 1]]
    labels = [["Student", "Item", "Found"], ["s1", short, "no"]]
    assert f"the item '{short}' may be {short}0" in refusal(marked(tmp_path, labels, rubric))
    for mended in ([*labels, ["s1", f"{short}0", ""]], [labels[0], ["s1", "Calf swelling", "no"]]):
        assert labels_of(read_exam(marked(tmp_path, mended, rubric))) == {("s1_1", short): []}


def test_offsets_may_be_in_two_columns(tmp_path):
    labels = [["Student", "Item", "Found", "Start", "End"], ["s1", 1, "yes", "0.0", "4.0"], ["s1", 2, "no", "", ""]]
    assert labels_of(read_exam(marked(tmp_path, labels))) == {("s1_1", "1"): [[0, 4]], ("s1_1", "2"): []}
    assert "not a list of offsets" in refusal(marked(tmp_path, [labels[0], ["s1", 1, "yes", 0, ""]]))
    assert 'write start = ""' in refusal(marked(tmp_path, [labels[0], ["s1", 1, "yes", "09:00", "09:05"]]))
    write_text(tmp_path / "exam.toml", '[labels]\nstart = ""')
    assert labels_of(read_exam(tmp_path)) == {("s1_1", "1"): None}


@pytest.mark.parametrize(
    ("words", "quote"),
    [("swol\xadlen", "swollen"), ("x\u2011ray", "x-ray"), ("cafe\u0301", "café"), ("café", "cafe\u0301")],
)
def test_a_typed_quote_finds_what_a_word_processor_wrote(tmp_path, words, quote):
    write_exam(tmp_path, RUBRIC, [NOTES[0], ["s1", f"é {words} now"]], [["Student", "Item", "Quote"], ["s1", 1, quote]])
    assert labels_of(read_exam(tmp_path)) == {("s1_1", "1"): [[2, 2 + len(words)]]}


RATED = [
    ["s1", 1, "Rater A", "yes"],
    ["s1", 1, "Rater B", "yes"],
    ["s1", 2, "Rater A", "no"],
    ["s1", 2, "Rater B", "yes"],
]


@pytest.mark.parametrize(
    "labels",
    [
        [["Student", "Item", "Marker", "Found"], *RATED],
        [["Student", "Item", "Rater A", "Rater B"], ["s1", 1, 1, 1], ["s1", 2, 0, 1]],
        [["Student", "Rater", "1", "2"], ["s1", "Rater A", 1, 0], ["s1", "Rater B", 1, 1]],
    ],
)
def test_a_pair_on_which_raters_disagree_is_not_marked(tmp_path, labels):
    exam = read_exam(marked(tmp_path, labels))
    assert labels_of(exam) == {("s1_1", "1"): None} and exam.ratings.height == 4
    assert exam.disputed.select("rater", "found").rows() == [("Rater A", False), ("Rater B", True)]


def test_one_rater_may_not_say_both(tmp_path):
    labels = [["Student", "Item", "Rater", "Found"], *RATED, ["s1", 1, "Rater A", "no"]]
    assert "row 6: this mark conflicts with the same rater's" in refusal(marked(tmp_path, labels))


def test_the_file_may_be_called_marks(tmp_path):
    marked(tmp_path, [["Student", "Item", "Found"], ["s1", 2, "no"]])
    (tmp_path / "train.csv").rename(tmp_path / "Marks.csv")
    assert labels_of(read_exam(tmp_path)) == {("s1_1", "2"): []}
