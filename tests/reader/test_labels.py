import pytest
from hypothesis import given
from hypothesis import strategies as st

from notescore_core.errors import InputError
from notescore_core.exam.reader import read_exam
from notescore_core.exam.spans import format_location
from tests.reader.files import NOTES, labels_of, refusal, span, write_exam

TEXT = "Pt’s chest  pain\r\nat rest; nausea. Nausea worse, painless rash"
UNKNOWN = "unknown"


def one_label(folder, text=TEXT, **cells):
    labels = [["pn_num", "feature_num", *cells], [1, 0, *cells.values()], [1, 1, *("" for _ in cells)]]
    return write_exam(folder, notes=[NOTES[0], [1, 0, text]], labels=labels)


def outcome(folder):
    exam = read_exam(folder)
    return labels_of(exam).get(("1", "000"), UNKNOWN), "\n".join(exam.warnings)


@pytest.mark.parametrize(
    ("quote", "phrases"),
    [
        ("Chest pain at rest", ["chest  pain\r\nat rest"]),
        ("pt's", ["Pt’s"]),
        ("pain", ["pain"]),
        ("rest; nausea", ["rest; nausea"]),
        ("chest; rash", ["chest", "rash"]),
        ("chest ... rash", ["chest", "rash"]),
        ('"chest", “rash”', ["chest", "rash"]),
        ("['chest', 'rash']", ["chest", "rash"]),
        ("['nausea', 'Nausea']", ["nausea", "Nausea"]),
        ("[]", []),
    ],
)
def test_quotes_are_located(tmp_path, quote, phrases):
    assert outcome(one_label(tmp_path, annotation=quote))[0] == [span(TEXT, phrase) for phrase in phrases]


@pytest.mark.parametrize(
    ("cells", "label", "cause"),
    [
        ({"annotation": "nausea"}, None, "in the note 2 times"),
        ({"annotation": "chest; vomiting"}, UNKNOWN, "not in the note"),
        ({"annotation": "vomiting", "found": "yes"}, None, "not in the note"),
    ],
)
def test_missing_and_ambiguous_quotes_are_reported_and_never_placed(tmp_path, cells, label, cause):
    found, warnings = outcome(one_label(tmp_path, **cells))
    assert found == label
    assert "train.csv, row 2" in warnings and cause in warnings and "nausea" not in warnings


@pytest.mark.parametrize(
    ("cell", "label"),
    [("Yes", None), ("1", None), ("TRUE", None), ("x", None), ("no", []), ("0.0", []), (" ", UNKNOWN)],
)
def test_found_alone(tmp_path, cell, label):
    assert outcome(one_label(tmp_path, found=cell))[0] == label


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"found": "maybe"}, "'maybe' is neither"),
        ({"found": "no", "location": "0 4"}, "found and another that it is absent"),
        ({"found": "yes", "location": "[]"}, "found and another that it is absent"),
        ({"annotation": "rash", "location": "[]"}, "found and another that it is absent"),
        ({"annotation": "none"}, "may be a quote or mean absent"),
        ({"location": "4 4"}, "is empty"),
        ({"location": "0 500"}, "past the note's end"),
        ({"annotation": "rash", "location": f"{len(TEXT) - 4} {len(TEXT) + 2}"}, "past the note's end"),
    ],
)
def test_unclear_labels_are_refused(tmp_path, cells, cause):
    assert cause in refusal(one_label(tmp_path, **cells))


def test_a_cross_opposite_ticks_is_not_taken_for_a_tick(tmp_path):
    labels = [["pn_num", "feature_num", "found"], [16, 0, "✓"], [16, 1, "x"]]
    assert "could mean yes or no" in refusal(write_exam(tmp_path, labels=labels))


def test_rows_for_one_pair_are_joined_unless_they_conflict(tmp_path):
    labels = [["pn_num", "feature_num", "location"], [16, 0, "11 16"], ["016", 0, "17 21"]]
    assert labels_of(read_exam(write_exam(tmp_path, labels=labels))) == {("16", "000"): [[11, 16], [17, 21]]}
    exam = read_exam(write_exam(tmp_path, labels=[*labels, [16, 0, "[]"]]))
    assert exam.labels.is_empty() and exam.disputed.select("found", "rater").rows() == [(True, None), (False, None)]
    assert "row 2: this says found, and row 4 says absent" in exam.warnings[0]


@pytest.mark.parametrize(
    ("quote", "start", "end", "label"),
    [
        ("worse", 2, 2, "worse"),
        ("worse", 1, 0, "worse"),
        ("wosre", 0, 0, "worse"),
        ("worsen", 1, 0, None),
    ],
)
def test_a_slip_of_a_few_characters_does_not_stop_a_run(tmp_path, quote, start, end, label):
    text = TEXT.replace("\r\n", " ")
    first, last = span(text, "worse")
    found, warnings = outcome(one_label(tmp_path, text, annotation=quote, location=f"{first + start} {last + end}"))
    assert found == (label and [span(text, label)])
    assert "differ a little" in warnings


WORDS = ["dizzy", "pain", "vomits", "since", "Tuesday", "afebrile", "smoker"]


def marked_exam(folder, then, now, words, quoted):
    """Each word is a label, counted in the note as it was `then`."""
    rubric = [["feature_num", "case_num", "feature_text"], *([n, 0, word] for n, word in enumerate(words))]
    labels = [["pn_num", "feature_num", "location", "annotation"]]
    labels += [[1, n, format_location([span(then, word)]), word if quoted else ""] for n, word in enumerate(words)]
    return write_exam(folder, rubric, [NOTES[0], [1, 0, now]], labels)


def spans_of(folder):
    return read_exam(folder).labels["spans"].to_list()


def joined(gaps):
    return "".join(word + gap for word, gap in zip(WORDS, gaps, strict=True))


gaps = st.lists(st.sampled_from([" ", ", ", "\n", "\r\n", "\r\n\r\n"]), min_size=len(WORDS), max_size=len(WORDS))


@given(gaps, st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_changed_line_ends_never_give_shifted_spans(tmp_path_factory, gaps, line_end, quoted):
    then = joined(gaps)
    now = then.replace("\r\n", "\n").replace("\n", line_end)
    folder = marked_exam(tmp_path_factory.mktemp("exam"), then, now, WORDS, quoted)
    try:
        assert spans_of(folder) == [[span(now, word)] for word in WORDS]
    except InputError:
        assert not quoted


@pytest.mark.parametrize(("then", "now"), [("\r\n", "\n"), ("\n", "\r\n")])
def test_offsets_alone_are_repaired_when_many_agree_and_refused_when_few_do(tmp_path, then, now):
    then, now = then.join(WORDS), now.join(WORDS) + "."
    assert spans_of(marked_exam(tmp_path, then, now, WORDS, False)) == [[span(now, word)] for word in WORDS]
    assert "line ends" in read_exam(tmp_path).warnings[0]
    assert "line ends" in refusal(marked_exam(tmp_path, then, now, WORDS[:2], False))


def test_offsets_inside_words_are_kept_when_the_rest_fit(tmp_path):
    text = "\r\n".join(["Hx", "20yoF", *WORDS])
    assert spans_of(marked_exam(tmp_path, text, text, ["F", *WORDS], False))[0] == [span(text, "F")]
