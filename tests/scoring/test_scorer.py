import json
import shutil
import subprocess
import sys

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from notescore_core import Scorer
from notescore_core.errors import InputError
from notescore_core.exam.coverage import MIN_EXAMPLES
from notescore_core.lineage.packaging import finish_release
from notescore_core.model.token_table import tokenize_notes
from notescore_core.model.tokens import NoteTokenizer
from notescore_core.scoring import scorer
from notescore_core.scoring.calibration import Calibration
from notescore_core.scoring.items import to_totals
from tests.frames import parse_location
from tests.scoring.models import ITEMS, TEXTS, exam_of, notes_of, rubric_of, save_model

NOTES = notes_of().drop("note_key")


def release(encoder, folder, head="checklist"):
    """Only the first feature has enough examples."""
    first = rubric_of()["feature_key"][0]
    labelled = notes_of().filter(case_num="01")["note_key"].head(MIN_EXAMPLES)
    exam = exam_of((key, first, True, [(0, 4)], "file") for key in labelled)
    save_model(encoder, folder, head)
    sample = tokenize_notes(NoteTokenizer.load(folder), exam.notes)
    return finish_release(folder, exam, Calibration(review_below=0.7), sample)


@pytest.fixture(scope="module")
def folder(tiny_deberta, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    release(tiny_deberta, folder)
    return folder


def test_items_quote_the_note_and_earn_the_rubrics_points(folder):
    items = Scorer.load(folder).score(NOTES)
    assert items.height == 6 * 3 + 2 * 1 and items["found"].any() and not items["found"].all()
    points = {item[0]: item[3] for item in ITEMS}
    for item in items.iter_rows(named=True):
        text = TEXTS[int(item["pn_num"])]
        assert item["evidence"] == " ... ".join(text[start:end] for start, end in parse_location(item["location"]))
        assert item["points"] == points[item["feature_num"]] * item["found"] and item["found"] == bool(item["evidence"])
    totals = to_totals(items, rubric_of())
    assert totals["max_points"].to_list()[:3] == [3.5, 3.5, 1.0] and totals["points"].sum() == items["points"].sum()


def test_review_takes_the_unsure_the_thinly_trained_and_the_empty(folder):
    items = Scorer.load(folder).score(notes_of(["", " \r\n", *TEXTS]).drop("note_key"))
    empty, written = items.head(6), items.tail(-6)
    assert empty["needs_review"].all() and empty["points"].sum() == 0
    doubtful = (written["confidence"] < 0.7) | written["reason"].is_not_null()
    assert written["needs_review"].equals(doubtful | (written["feature_num"] != "000"))
    assert not written["needs_review"].all()


def test_chunks_and_repeats_change_nothing(folder, monkeypatch):
    model, notes, done = Scorer.load(folder), notes_of(), []
    whole = model.predict(notes)
    monkeypatch.setattr(scorer, "CHUNK", 3)
    assert_frame_equal(model.predict(notes, progress=done.append), whole)
    assert_frame_equal(model.predict(pl.concat([notes, notes])), pl.concat([whole, whole]))
    assert model.predict(notes.clear()).schema == whole.schema and sum(done) == notes.height


def test_pandas_in_gives_pandas_out(folder):
    model = Scorer.load(str(folder))
    items = model.score(pd.DataFrame({"pn_num": [0.0, 1.0], "case_num": [1, 1], "pn_history": [TEXTS[0], None]}))
    expected = model.score(notes_of([TEXTS[0], ""]).drop("note_key"))
    assert isinstance(items, pd.DataFrame)
    assert_frame_equal(pl.from_pandas(items), expected)


def test_a_renumbered_rubric_keeps_each_features_answers(folder):
    model = Scorer.load(folder)
    changed = rubric_of(
        [(f"Q{number}", case.lstrip("0"), text, 10 * points) for number, case, text, points in ITEMS[::-1]]
    )
    before, after = (model.score(NOTES, rubric).sort("pn_num", "feature_num") for rubric in (None, changed))
    assert after["location"].equals(before["location"]) and after["points"].equals(before["points"] * 10)


def test_a_checklist_model_refuses_a_reworded_feature_if_a_note_needs_it(folder):
    model, reworded = Scorer.load(folder), rubric_of([*ITEMS[:3], ("100", "2", "No-nausea", 1.0)])
    assert model.score(NOTES.head(2), reworded).height == 6
    with pytest.raises(InputError, match=r"Item 100 of case 2 .* notescore run"):
        model.score(NOTES, reworded)
    with pytest.raises(InputError, match="case 2, which the rubric lacks"):
        model.predict(notes_of(), rubric_of(ITEMS[:3]))


def test_a_pair_model_drafts_a_new_case_for_review(tiny_bert, tmp_path):
    release(tiny_bert, tmp_path, "pair")
    items = Scorer.load(tmp_path).score(
        NOTES.with_columns(case_num=pl.lit("9")), rubric_of([("900", "9", "Rash", 1.0)])
    )
    assert items.height == NOTES.height and items["needs_review"].all()


def test_a_folder_that_is_no_release_or_a_newer_one_is_refused(folder, tmp_path):
    with pytest.raises(InputError, match="not a released model"):
        Scorer.load(tmp_path)
    newer = shutil.copytree(folder, tmp_path / "newer")
    (newer / "scorer.json").write_text(json.dumps({"format": 99}), encoding="utf-8")
    with pytest.raises(InputError, match="Upgrade"):
        Scorer.load(newer)


def test_cpu_scoring_imports_nothing_heavy(folder):
    script = """
import sys, polars, notescore_core
items = notescore_core.Scorer.load(sys.argv[1]).score(polars.DataFrame({"case_num": [1], "pn_history": ["pain"]}))
print(items.height, {"torch", "transformers", "dagster", "mlflow", "scipy", "pandas", "onnx"} & set(sys.modules))
"""
    printed = subprocess.run([sys.executable, "-c", script, folder], capture_output=True, text=True, check=True)
    assert printed.stdout.strip() == "3 set()"
