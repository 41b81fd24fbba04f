import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from notescore_core.exam.exam import LABELS
from notescore_core.metrics.counts import pair_counts, summarize
from notescore_core.reports.highlight import segments

# Unsorted, overlapping and empty spans included.
span_lists = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)).map(sorted), max_size=4)


def frame(span_sets):
    rows = [(f"n{i}", "f", spans != [], spans, "file") for i, spans in enumerate(span_sets)]
    return pl.DataFrame(rows, schema=LABELS, orient="row")


def characters(spans):
    return {at for start, end in spans for at in range(start, end)}


@given(st.lists(st.tuples(span_lists, span_lists), max_size=6))
def test_counts_equal_a_brute_force_count_of_characters(pairs):
    counts = pair_counts(frame(p for _, p in pairs).reverse(), frame(g for g, _ in pairs))
    sets = [(characters(gold), characters(predicted)) for gold, predicted in pairs]
    assert counts.select("tp", "fp", "fn").rows() == [(len(g & p), len(p - g), len(g - p)) for g, p in sets]


def test_a_missing_prediction_is_absent_and_an_unlabelled_one_is_ignored():
    counts = pair_counts(frame([[[0, 4]], [], [[0, 9]]]).slice(2), frame([[[0, 4]], []]))
    assert counts.select("gold", "predicted", "tp", "fp", "fn").rows() == [
        (True, False, 0, 0, 4),
        (False, False, 0, 0, 0),
    ]


def test_a_label_without_a_location_counts_for_found_only():
    summary = summarize(pair_counts(frame([[[0, 4]], [[5, 9]]]), frame([[[0, 4]], None])))
    assert (summary["char_f1"], summary["found_f1"], summary["positives"]) == (1, 1, 2)


def test_found_figures_match_a_worked_table():
    here = [[0, 1]]
    gold = [here] * 20 + [here] * 5 + [[]] * 10 + [[]] * 15
    predicted = [here] * 20 + [[]] * 5 + [here] * 10 + [[]] * 15
    summary = summarize(pair_counts(frame(predicted), frame(gold)))
    assert summary["kappa"] == pytest.approx(0.4)
    assert summary["found_accuracy"] == pytest.approx(0.7)
    assert summary["found_f1"] == summary["char_f1"] == pytest.approx(40 / 55)


@pytest.mark.parametrize("labels", [[], [[], []]])
def test_undefined_figures_are_none(labels):
    summary = summarize(pair_counts(frame([]), frame(labels)))
    assert [summary[name] for name in ("char_f1", "char_precision", "found_f1", "kappa")] == [None] * 4


@given(st.text(max_size=25), span_lists, span_lists)
def test_segments_keep_the_text_and_mark_exactly_the_spans(text, gold, predicted):
    marks = {"gold": gold, "predicted": predicted}
    pieces = segments(text, marks)
    assert "".join(piece.text for piece in pieces) == text
    for name, spans in marks.items():
        marked = characters((p.start, p.start + len(p.text)) for p in pieces if name in p.names)
        assert marked == characters(spans) & set(range(len(text)))
