import pytest
from hypothesis import given
from hypothesis import strategies as st

from notescore_core.exam.spans import format_location, merge_spans, pair_id
from tests.frames import parse_location

spans = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)).map(sorted))


def characters(spans):
    return {at for start, end in spans for at in range(start, end)}


@given(spans)
def test_merging_keeps_the_characters_and_leaves_gaps_between_spans(spans):
    merged = merge_spans(spans)
    assert characters(merged) == characters(spans)
    edges = [edge for span in merged for edge in span]
    assert edges == sorted(set(edges))


@given(spans)
def test_both_spellings_of_a_location_round_trip(spans):
    assert parse_location(format_location(spans)) == merge_spans(spans)
    assert parse_location(repr([format_location(spans[:2]), format_location(spans[2:])])) == merge_spans(spans)


@pytest.mark.parametrize("location", ["5", "9 3", "1 2 3", "-1 4", "a b", "[[1, 2]]", "1.5 3", "['1 2'"])
def test_other_text_is_not_a_location(location):
    with pytest.raises(ValueError, match="offset"):
        parse_location(location)


def test_pair_ids_pad_only_numbers():
    assert pair_id("16", "0") == pair_id("00016", "000") == "00016_000"
    assert pair_id("S1", "A_2") == "S1_A_2"
