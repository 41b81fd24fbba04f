import polars as pl

from notescore_core.metrics.keywords import keyword_predictions
from tests.frames import exam_of, notes_of, rubric_of


def evidence(text, wording, examples=None):
    (spans,) = keyword_predictions(notes_of({"new": text}), rubric_of(wording), examples)["spans"].to_list()
    return [text[start:end] for start, end in spans]


def test_the_wording_matches_through_typos_capitals_and_line_breaks():
    text = "İ 😀 CHEST\r\nPRESURE, then vertigo; chest clear"

    assert evidence(text, "Chest-pressure-OR-vertigo") == ["CHEST\r\nPRESURE", "vertigo"]


def test_numbers_and_short_words_must_match_exactly():
    assert evidence("1000 mg", "100-mg") == []
    assert evidence("100mg", "100-mg") == ["100mg"]
    assert evidence("female", "Male") == []


def test_labelled_phrases_are_used_unless_they_are_mostly_wrong():
    notes = notes_of({"a": "queasy", "b": "feels sick", "c": "sick note", "d": "off sick", "unmarked": "queasy queasy"})
    marks = [("a", "Nausea", "queasy"), ("b", "Nausea", "sick"), ("c", "Nausea"), ("d", "Nausea")]

    assert evidence("sick and queasy", "Nausea") == []
    assert evidence("sick and queasy", "Nausea", exam_of(rubric_of("Nausea"), notes, marks)) == ["queasy"]


def test_every_pair_of_a_case_gets_a_row():
    rubric = pl.concat([rubric_of("Cough", "???"), rubric_of("Rash", case="1"), rubric_of("Gout", case="2")])
    notes = pl.concat([notes_of({"a": "cough, rash", "empty": ""}), notes_of({"b": "cough"}, case="1")])

    assert keyword_predictions(notes, rubric).select("note_key", "feature_key", "found").rows() == [
        ("a", "Cough", True),
        ("a", "???", False),
        ("empty", "Cough", False),
        ("empty", "???", False),
        ("b", "Rash", False),
    ]
