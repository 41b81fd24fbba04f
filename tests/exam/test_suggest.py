import polars as pl

from notescore_core.review.suggest import notes_to_mark
from tests.frames import exam_of, notes_of, prose, rubric_of


def test_the_thinnest_case_catches_up_first():
    rubric = pl.concat([rubric_of("Cough"), rubric_of("Rash", case="1"), rubric_of("Gout", case="2")])
    notes = pl.concat([notes_of({f"{c}{n}": prose(c + str(n)) for n in range(5)}, case=c) for c in "01"])
    exam = exam_of(rubric, notes, [("00", "Cough"), ("01", "Cough")])

    assert [key[0] for key in notes_to_mark(exam, 5)] == list("11010")


def test_a_note_that_seems_to_hold_a_rare_feature_comes_first():
    texts = {f"common{n}": f"cough {prose(n)}" for n in range(15)} | {"rare": f"vertigo {prose(15)}"}
    marks = [mark for n in range(10) for mark in [(f"common{n}", "Cough", "cough"), (f"common{n}", "Vertigo")]]

    assert notes_to_mark(exam_of(rubric_of("Cough", "Vertigo"), notes_of(texts), marks), 1) == ["rare"]


def test_the_first_suggestions_do_not_favour_notes_that_earn_more():
    notes = notes_of({"a": prose(0), "b": f"gout {prose(1)}", "c": prose(2), "d": f"gout {prose(3)}"})

    assert notes_to_mark(exam_of(rubric_of("Gout"), notes), 4) == list("abcd")  # the order of their keys


def test_empty_notes_marked_notes_and_copies_are_left_out():
    texts = {"marked": prose(0), "copy": prose(0), "twin1": prose(1), "twin2": prose(1), "empty": " ", "half": prose(2)}
    marks = [("marked", "Cough"), ("marked", "Rash"), ("half", "Cough")]

    assert sorted(notes_to_mark(exam_of(rubric_of("Cough", "Rash"), notes_of(texts), marks), 9)) == ["half", "twin1"]
