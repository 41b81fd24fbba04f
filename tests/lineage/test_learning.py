import polars as pl

from notescore_core import Scorer
from notescore_core.demo.writer import write_demo_exam
from notescore_core.exam.exam import PAIR, SPANS
from notescore_core.exam.home import Home
from notescore_core.exam.reader import read_exam
from notescore_core.files import read_json
from notescore_core.metrics.counts import pair_counts, summarize
from notescore_core.statements.near_misses import KINDS
from tests import encoders
from tests.frames import parse_location
from tests.lineage.helpers import failed_checks, notescore, plan_of, quick

LEARNING = [
    "device.precision=auto",
    *("train.epochs=none", "train.token_budget=250000", "train.learning_rate=3e-3", "train.head_learning_rate=1e-2"),
    *("train.train_embeddings=true", "train.bottom_rate=1", "pseudo.token_budget=50000", "pseudo.shard_notes=100"),
]


def test_a_released_model_finds_the_items_in_notes_that_it_has_never_seen(tmp_path, monkeypatch):
    exam, later = tmp_path / "exam", tmp_path / "later"
    write_demo_exam(exam, labelled=150, unlabelled=15)
    write_demo_exam(later, labelled=45, unlabelled=0, seed=1)
    truth = read_exam(later)
    monkeypatch.setattr(encoders, "TEXT", " ".join(read_exam(exam).notes["pn_history"]))  # words, not letters
    encoder = encoders.tiny_bert(tmp_path / "encoder")

    assert notescore("run", exam, "--recipe", "demo", *quick(encoder, *LEARNING)) == 0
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
