from collections import Counter

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from notescore_core.exam.folds import BRIDGE, FOLDS, extend_folds
from notescore_core.exam.near_copies import COPIES
from tests.frames import notes_of


def named(names, case="0"):
    return notes_of(dict.fromkeys(names, ""), case)


def extend(table, notes, links=(), folds=3, seed=0):
    copies = pl.DataFrame([(*link, 1.0) for link in links], COPIES, orient="row")
    return dict(extend_folds(pl.DataFrame(list(table.items()), FOLDS, orient="row"), notes, copies, folds, seed).rows())


def test_folds_are_even_in_each_case_and_overall():
    notes = pl.concat([named([f"{case}{n}" for n in range(7)], case) for case in "abc"])
    table = extend({}, notes)

    assert sorted(Counter((key[0], fold) for key, fold in table.items()).values()) == [2] * 6 + [3] * 3
    assert Counter(table.values()) == {0: 7, 1: 7, 2: 7}
    assert table != extend({}, notes, seed=1)


def test_a_new_note_joins_its_copy_or_bridges_two_folds():
    old = {"a": 0, "b": 0, "c": 1, "d": BRIDGE}
    links = [("copy", "a"), ("bridge", "b"), ("bridge", "c"), ("free", "d"), ("free", "unlabelled")]

    assert extend(old, named([*old, "copy", "bridge", "free"]), links) == old | {"copy": 0, "bridge": BRIDGE, "free": 2}


def test_a_note_no_longer_labelled_keeps_its_row_and_copies_but_no_weight():
    old = {"gone": 0, "lost": 0, "a": 1}

    assert extend(old, named(["a", "new"]), folds=2) == old | {"new": 0}
    assert extend(old, named(["new"]), [("new", "gone")]) == old | {"new": 0}


@given(st.permutations("abcdefghijkl"), st.lists(st.tuples(*[st.sampled_from("abcdefghijkl")] * 2), max_size=10))
def test_the_table_only_grows_and_never_parts_copies_in_any_row_order(names, links):
    first = extend({}, named(names[:6]), links)
    second = extend(first, named(names), links)

    assert list(second.items())[:6] == list(first.items())
    assert second.keys() == set(names)
    assert all(second[a] == second[b] or BRIDGE in (second[a], second[b]) for a, b in links)
    assert BRIDGE not in first.values()
    assert second == extend(first, named(sorted(names)), links[::-1])
