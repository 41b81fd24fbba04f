import ast
import csv

import polars as pl
import pytest

from notescore_core.demo.writer import write_demo_exam
from notescore_core.errors import InputError
from notescore_core.exam.near_copies import copy_groups
from notescore_core.exam.reader import read_exam
from notescore_core.exam.survey import survey
from notescore_core.metrics.counts import pair_counts, summarize
from notescore_core.metrics.keywords import keyword_predictions


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_demo_exam(folder)
    return folder


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_files_have_the_competitions_quirks(demo):
    texts = {row["pn_num"].zfill(5): row["pn_history"] for row in rows(demo / "patient_notes.csv")}
    labels = rows(demo / "train.csv")
    for label in labels:
        places = [[map(int, piece.split()) for piece in at.split(";")] for at in ast.literal_eval(label["location"])]
        quoted = [" ".join(texts[label["pn_num"]][start:end] for start, end in place) for place in places]
        assert quoted == ast.literal_eval(label["annotation"])

    assert labels[0]["id"] == "00000_000"
    assert any(";" in label["location"] for label in labels)
    assert any("\r\n" in text for text in texts.values())
    assert any(text.isupper() for text in texts.values())
    assert not any(set(text) & set("{|}[]") for text in texts.values())
    assert "synthetic" in (demo / "README.md").read_text(encoding="utf-8")


def test_the_demo_is_a_sound_exam(demo):
    exam = read_exam(demo)
    findings = survey(exam)

    assert exam.warnings == ()
    assert findings.cases.select("notes", "labelled", "unknown").rows() == [(100, 50, 0)] * 3
    assert findings.rare_features.is_empty()
    assert copy_groups(exam.notes) == []


def test_keywords_from_the_rubric_do_badly(demo):
    exam = read_exam(demo)

    assert summarize(pair_counts(keyword_predictions(exam.notes, exam.rubric), exam.labels))["char_f1"] < 0.3


@pytest.mark.parametrize("labelled", [0, 4])
def test_a_small_exam_is_the_start_of_a_larger_one(demo, tmp_path, labelled):
    write_demo_exam(tmp_path / "small", labelled=labelled, unlabelled=3)
    write_demo_exam(tmp_path / "other", labelled=labelled, unlabelled=3, seed=1)
    small = read_exam(tmp_path / "small")

    assert small.notes.equals(read_exam(demo).notes.head(labelled + 3))
    assert small.labels.select(pl.col("note_key").n_unique()).item() == labelled
    assert not small.notes.equals(read_exam(tmp_path / "other").notes)


@pytest.mark.parametrize("name", ["train.csv", "features.xlsx"])
def test_the_users_files_are_never_overwritten(tmp_path, name):
    (tmp_path / name).write_bytes(b"mine")

    with pytest.raises(InputError, match=name):
        write_demo_exam(tmp_path)
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [(name, b"mine")]


def test_writing_again_touches_nothing(demo):
    before = {path: path.stat().st_mtime_ns for path in demo.iterdir()}
    write_demo_exam(demo)

    assert {path: path.stat().st_mtime_ns for path in demo.iterdir()} == before
