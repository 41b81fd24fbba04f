import os
import shutil
from unittest import mock

import polars as pl
import pytest

from notescore_core import Scorer
from notescore_core.demo.writer import write_demo_exam
from notescore_core.exam.exam import PAIR, SPANS
from notescore_core.exam.home import Home
from notescore_core.exam.reader import read_exam
from notescore_core.files import read_json
from notescore_core.lineage.arrivals import drift_of_arrivals
from notescore_core.metrics.counts import pair_counts, summarize
from notescore_core.statements.near_misses import KINDS
from notescore_pipeline.registry.promotion import decided
from notescore_pipeline.registry.versions import Registry
from tests import encoders
from tests.frames import parse_location
from tests.lineage.helpers import failed_checks, notescore, plan_of, quick, read_rows, write_rows

LEARNING = [
    "device.precision=auto",
    *("train.epochs=none", "train.token_budget=250000", "train.learning_rate=3e-3", "train.head_learning_rate=1e-2"),
    *(
        "train.train_embeddings=true",
        "train.bottom_rate=1",
        "pseudo.start=teacher",
        "control=false",
        "pseudo.token_budget=50000",
        "pseudo.shard_notes=100",
    ),
]


@pytest.fixture(scope="module")
def exam(tmp_path_factory):
    folder = tmp_path_factory.mktemp("learning")
    write_demo_exam(exam := folder / "exam", labelled=150, unlabelled=15)
    with mock.patch.object(encoders, "TEXT", " ".join(read_exam(exam).notes["pn_history"])):  # words, not letters
        encoder = encoders.tiny_bert(folder / "encoder")
    assert notescore("run", exam, "--recipe", "demo", *quick(encoder, *LEARNING)) == 0
    return exam


def test_a_released_model_finds_the_items_in_notes_that_it_has_never_seen(exam, tmp_path):
    write_demo_exam(tmp_path / "later", labelled=45, unlabelled=0, seed=1)
    truth = read_exam(tmp_path / "later")
    assert notescore("export", exam, "--out", tmp_path / "model") == 0

    items = Scorer.load(tmp_path / "model").score(truth.notes)
    scored = items.join(truth.notes, on=["pn_num", "case_num"]).join(truth.rubric, on="feature_num")
    spans = pl.Series(map(parse_location, scored["location"]), dtype=SPANS)
    figures = summarize(pair_counts(scored.select(*PAIR, "found", spans=spans), truth.labels))
    assert figures["char_f1"] > 0.8, figures
    assert figures["kappa"] > 0.7, figures
    tally = read_json(plan_of(exam).cv_report / "report.json")["near_misses"]
    right, wrong = tally.pop("right"), pl.DataFrame(list(tally.values())).sum().row(0, named=True)
    assert tally.keys() == KINDS.keys()
    assert wrong["unflagged"] <= wrong["credited"] < wrong["model"]
    assert all(tally[kind]["credited"] < 0.3 * tally[kind]["statements"] for kind in ("number", "side")), tally
    assert right["credited"] > 0.6 * right["statements"]
    assert failed_checks(Home.open(exam)) == set()


def test_notes_that_were_cut_short_are_reported_and_hold_back_a_promotion(exam, tmp_path, capsys):
    exam = shutil.copytree(exam, tmp_path / "exam")
    home = Home.open(exam)
    write_demo_exam(tmp_path / "later", labelled=0, unlabelled=345, seed=1)
    notes = read_rows(tmp_path / "later" / "patient_notes.csv")
    notes = [{**note, "pn_num": f"late-{note['pn_num']}", "student": ""} for note in notes]
    cut = [{**note, "pn_history": note["pn_history"][: len(note["pn_history"]) // 3]} for note in notes[:45]]
    for name, cohort in {"whole": notes[45:], "cut": cut}.items():
        write_rows(tmp_path / f"{name}.csv", cohort)
        os.utime(tmp_path / f"{name}.csv", (0, 0))
        assert notescore("score", exam, tmp_path / f"{name}.csv", "--out", tmp_path / name, "--no-reports") == 0
        assert ("Warning: drift" in capsys.readouterr().err) == (name == "cut")

    (exam / "incoming").mkdir()
    shutil.copy2(tmp_path / "cut.csv", exam / "incoming")
    assert notescore("run", exam) == 0
    assert "of the items are found" in capsys.readouterr().err
    assert failed_checks(home) == {"no_drift", "passed_the_gate"}
    assert (decided(home, "2").outcome, Registry(home).aliases()) == ("undecided", {"champion": "1"})

    first, second = (Registry(home).resolve(version).folder for version in "12")
    shutil.copy2(tmp_path / "whole.csv", exam / "incoming")
    assert "In 15 notes" in drift_of_arrivals(plan_of(exam), second, first)[0]  # the larger delivery hides nothing
    assert notescore("promote", exam, "2") == 0
    assert drift_of_arrivals(plan_of(exam), second, Registry(home).champion_folder()) == []
