from benchmarks.accuracy import Row, write_rows
from benchmarks.accuracy_runs import held_out_concepts, quarter, split, with_shots
from notescore_core.exam.reader import read_exam


def test_the_splits_keep_test_notes_and_held_out_concepts_from_training(shared_data):
    training, test = split(read_exam(shared_data / "psytar"), 5)
    concepts = held_out_concepts(training)

    assert (training.notes.height, test.notes.height, concepts.height) == (708, 178, 10)
    assert not set(training.labels["note_key"]) & set(test.notes["note_key"])
    assert (quarter(training).labels["note_key"].n_unique(), quarter(training).notes.height) == (177, 708)
    assert with_shots(training, 0).labels.join(concepts, on="feature_key").is_empty()
    finds = with_shots(training, 10).labels.join(concepts, on="feature_key").filter("found")
    assert finds["feature_key"].value_counts()["count"].to_list() == [10] * 10


def test_a_part_rewrites_only_its_own_rows(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("before\n<!-- table -->\n<!-- /table -->\nafter\n", encoding="utf-8")
    write_rows(page, [Row("first", 0.5, None, at_least=0.6), Row("second", 0.25, [0.2, 0.3])])
    assert "**missed**" in page.read_text(encoding="utf-8")
    write_rows(page, [Row("first", 0.7, None, at_least=0.6)])

    lines = page.read_text(encoding="utf-8").splitlines()
    assert (lines[0], lines[-1], len(lines)) == ("before", "after", 8)
    assert lines[4].startswith("| first | 0.700 |  | over 0.6: met") and lines[5].startswith("| second | 0.250 | 0.200")
