import polars as pl

from notescore_core.exam.coverage import MIN_EXAMPLES
from notescore_core.exam.survey import survey
from tests.frames import exam_of, notes_of, prose, rubric_of


def test_cases_and_their_thin_features_are_counted():
    rubric = pl.concat([rubric_of("Cough", "Rash", "Fever"), rubric_of("Gout", case="1"), rubric_of("Flu", case="2")])
    texts = {str(n): "cough, rash" for n in range(MIN_EXAMPLES)}
    marks = [(n, "Cough", "cough") for n in texts] + [(n, "Rash", "rash") for n in list(texts)[1:]]
    findings = survey(exam_of(rubric, pl.concat([notes_of(texts), notes_of({"blank": " \r\n"}, case="1")]), marks))

    assert findings.cases.rows() == [
        ("0", 3, 3, MIN_EXAMPLES, MIN_EXAMPLES, MIN_EXAMPLES + 1),
        ("1", 1, 1, 1, 0, 0),
        ("2", 1, 1, 0, 0, 0),
    ]
    assert findings.unlabelled_cases.rows() == [("1", 1), ("2", 0)]
    assert findings.rare_features.select("feature_text", "examples").rows() == [
        ("Fever", 0),
        ("Rash", MIN_EXAMPLES - 1),
    ]
    assert findings.empty_notes.rows() == [("1", "blank")]


def test_a_phrase_is_disputed_only_where_its_whole_words_are_marked_absent():
    texts = {
        "credited": "😀 dry cough",
        "missed": "DRY\r\nCOUGH.",
        "longer": "dry coughs",
        "unknown": "dry cough",
        "pieces": "no rash or wheeze",
        "one piece": "no rash",
    }
    marks = [("credited", "F", "dry cough"), ("missed", "F"), ("longer", "F"), ("pieces", "F", "no", "wheeze")]
    findings = survey(exam_of(rubric_of("F"), notes_of(texts), [*marks, ("one piece", "F")]))

    assert findings.disputed_phrases.rows() == [("0", "00", "F", ["credited"], ["missed"], 2, 11)]


def test_copies_are_grouped_and_only_the_closest_must_agree():
    texts = {
        "a": f"rash {prose(0)}",
        "b": f"rash {prose(0)} too",
        "loose": f"{prose(0, 45)} {prose(1, 15)}",
        "z": prose(2),
    }
    marks = [("a", "Rash", "rash"), ("b", "Rash"), ("loose", "Rash"), ("a", "Gout"), ("b", "Gout")]
    findings = survey(exam_of(rubric_of("Rash", "Gout"), notes_of(texts), marks))

    assert findings.copies.rows() == [("0", ["a", "b", "loose"])]
    assert findings.disputed_copies.rows() == [("0", "00", "Rash", ["a"], ["b"])]


def test_spans_inside_a_word_are_listed():
    notes = notes_of({"a": "20yoF é", "b": "20 yo F"})
    marks = [("a", "Age", "20yo"), ("a", "Sex", "F"), ("b", "Age", "20 yo"), ("b", "Sex", "F")]

    assert survey(exam_of(rubric_of("Age", "Sex"), notes, marks)).split_words.rows() == [
        ("0", "a", "00", 0, 4),
        ("0", "a", "01", 4, 5),
    ]


def test_an_exam_without_labels_has_no_findings_about_them():
    findings = survey(exam_of(rubric_of("Rash"), notes_of({"a": "itchy"})))

    assert findings.rare_features.is_empty()
    assert findings.disputed_phrases.is_empty()
