import polars as pl
import pytest

from notescore_core.exam import near_copies as module
from notescore_core.exam.near_copies import COPIES, copy_groups, near_copies
from tests.frames import notes_of, prose


def pairs(notes):
    return set(near_copies(notes, notes).select("note_key", "copy_key").iter_rows())


def test_an_edited_copy_is_found_with_the_overlap_of_its_trigrams():
    original = prose(0).split()
    edited = [*original[:20], "new", *original[21:45], *prose(1, 5).split()]
    notes = notes_of({"a": " ".join(original), "b": ",\r\n".join(edited).upper(), "c": prose(2)})
    first, second = (set(zip(w, w[1:], w[2:], strict=False)) for w in (original, edited))

    assert near_copies(notes.head(1), notes).rows() == [
        ("a", "b", pytest.approx(2 * len(first & second) / (len(first) + len(second))))
    ]


def test_only_the_offered_notes_of_the_same_case_are_copies():
    queries = notes_of({"a": prose(0), "b": prose(0)})
    notes = pl.concat([notes_of({"c": prose(0)}), notes_of({"d": prose(0)}, case="1")])

    assert near_copies(queries, notes).rows() == [("a", "c", 1.0), ("b", "c", 1.0)]


def test_empty_and_very_short_notes_are_nobodys_copies():
    texts = ["", "", " \r\n", "???", "see above", "see above", prose(0), prose(0, 4)]
    notes = notes_of({str(n): text for n, text in enumerate(texts)})

    assert pairs(notes) == set()
    assert copy_groups(notes) == []
    assert near_copies(notes.clear(), notes).schema == near_copies(notes, notes.clear()).schema == COPIES


@pytest.mark.parametrize("count", [5, 40])
def test_a_shared_template_links_only_the_real_copies(count):
    texts = {str(n): f"{prose('template', 100)} {prose(n, 20)}" for n in range(count)}

    assert pairs(notes_of({**texts, "copy": texts["0"] + " and more"})) == {("0", "copy"), ("copy", "0")}


def test_many_identical_notes_are_not_taken_for_a_template():
    same = {f"same{n:02}": prose(0) for n in range(30)}
    notes = notes_of({**same, "edited": prose(0) + " and more", "other": prose(1)})

    assert copy_groups(notes) == [["edited", *same]]


def test_groups_follow_chains_across_blocks(monkeypatch):
    monkeypatch.setattr(module, "BLOCK", 2)
    words = prose(0, 200).split()
    chain = {f"link{n}": " ".join(words[20 * n : 20 * n + 60]) for n in range(7)}
    notes = notes_of({**chain, "x": prose(1), "y": prose(1) + " more", "z": prose(2)})

    assert ("link0", "link6") not in pairs(notes)
    assert copy_groups(notes) == [list(chain), ["x", "y"]]
    assert copy_groups(notes, min_overlap=0.9) == [["x", "y"]]
