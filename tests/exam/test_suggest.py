import polars as pl

from notescore_core.exam.suggest import notes_to_mark
from tests.frames import exam_of, notes_of, prose, rubric_of


def test_the_thinnest_case_catches_up_first():
    rubric = pl.concat([rubric_of("Cough"), rubric_of("Rash", case="1"), rubric_of("Gout", case="2")])
    notes = pl.concat([notes_of({f"{c}{n}": prose(c + str(n)) for n in range(5)}, case=c) for c in "01"])
    exam = exam_of(rubric, notes, [("00", "Cough"), ("01", "Cough")])

    assert [key[0] for key in notes_to_mark(exam, 5)] == list("11010")


def test_a_note_that_seems_to_hold_a_rare_feature_comes_first():
    texts = {f"common{n}": f"cough {prose(n)}" for n in range(9)} | {"rare": f"vertigo {prose(9)}"}
    marks = [mark for n in range(3) for mark in [(f"common{n}", "Cough", "cough"), (f"common{n}", "Vertigo")]]

    assert notes_to_mark(exam_of(rubric_of("Cough", "Vertigo"), notes_of(texts), marks), 1) == ["rare"]


def test_suggestions_vary_in_their_words():
    notes = notes_of({"a1": "red hot toe", "a2": "hot red toe", "b1": "swollen foot", "b2": "foot swollen"})

    assert [key[0] for key in notes_to_mark(exam_of(rubric_of("Gout"), notes), 2)] == ["a", "b"]


def test_empty_notes_marked_notes_and_copies_are_left_out():
    texts = {"marked": prose(0), "copy": prose(0), "twin1": prose(1), "twin2": prose(1), "empty": " ", "half": prose(2)}
    marks = [("marked", "Cough"), ("marked", "Rash"), ("half", "Cough")]

    assert sorted(notes_to_mark(exam_of(rubric_of("Cough", "Rash"), notes_of(texts), marks), 9)) == ["half", "twin1"]
