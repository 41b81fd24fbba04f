import stat
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from benchmarks.live_weights import marking, unmarked
from notescore_core.demo.writer import write_demo_exam
from notescore_core.exam.exam import PAIR, Grading
from notescore_core.exam.home import Home
from notescore_core.exam.reader import read_exam
from notescore_core.metrics.counts import pair_counts, summarize
from notescore_core.metrics.sampling import errors_left
from notescore_core.scoring.live.embeddings import forget_phrases
from notescore_core.scoring.live.encoder import embed
from notescore_core.scoring.live.grader import LiveGrader
from notescore_core.scoring.live.phrases import phrases
from notescore_core.scoring.live.questions import _stakes, next_question
from notescore_core.scoring.live.stopping import blind_pairs, standing
from tests.school.exams import write_exam, write_table


@pytest.fixture
def demo(tmp_path):
    """A bare exam, and its marks."""
    write_demo_exam(tmp_path / "demo", labelled=36, unlabelled=0)
    return unmarked(read_exam(tmp_path / "demo"), ["0", "1", "2"])


def exam_of(folder, texts, wordings, points=None):
    notes = [(str(number), "A", text, f"student {number}", "") for number, text in enumerate(texts)]
    items = [(str(number), "A", text, (points or {}).get(text, 1)) for number, text in enumerate(wordings)]
    return read_exam(write_exam(folder, notes, items))


def test_shorthand_and_lists_become_plain_phrases():
    note = "17yoM c/o CP x3wks.\r\nDenies fever, N/V, SOB/palps"
    found = {each.text: each for each in phrases(note)}
    assert {"17 year old male", "chest pain for 3 week"} <= found.keys()
    for text, words in ("nausea vomiting", "N/V"), ("shortness of breath", "SOB"), ("palpitations", "palps"):
        assert note[found[text].start : found[text].end] == words and "polarity:denied" in found[text].traits


def test_the_encoder_agrees_with_transformers_whatever_is_beside_a_text(tiny_bert):
    from transformers import AutoModel, AutoTokenizer

    texts = ["chest pain", "no fever", "short of breath for three weeks"]
    ours, model = embed(str(tiny_bert), texts), AutoModel.from_pretrained(tiny_bert)
    for text, vector in zip(texts, ours, strict=True):
        states = model(**AutoTokenizer.from_pretrained(tiny_bert)(text, return_tensors="pt")).last_hidden_state
        theirs = states[0].sum(0).detach().numpy()
        assert vector == pytest.approx(theirs / np.linalg.norm(theirs), abs=2e-3)
        assert (embed(str(tiny_bert), [text])[0] == vector).all()


def test_answers_depend_on_the_marks_and_not_on_how_they_came(demo):
    exam, truth = demo
    grader, marks = LiveGrader(exam), truth.gather_every(5)
    before = grader.answers()
    for told in marks.tail(30), marks.with_columns(found=False), marks.reverse():
        grader.tell(told)
    assert_frame_equal(grader.answers(), LiveGrader(replace(exam, labels=marks)).answers())
    assert not grader.answers().equals(before)
    grader.tell(marks.clear())
    assert_frame_equal(grader.answers(), before)


@pytest.mark.parametrize("words", [True, False])
def test_marks_teach_it_with_words_or_without(demo, words):
    exam, truth = demo
    grader, taught = LiveGrader(exam), truth.filter(pl.col("note_key").rank("dense") % 2 == 0)
    others = truth.join(taught, on=PAIR, how="anti")
    before = summarize(pair_counts(grader.answers(), others))["kappa"]
    grader.tell(taught if words else taught.with_columns(spans=pl.when(~pl.col("found")).then("spans")))
    assert summarize(pair_counts(grader.answers(), others))["kappa"] > before + 0.05


def test_a_marked_pair_is_answered_without_its_own_mark(tmp_path):
    exam = exam_of(tmp_path, ["chest pain", "chest pain today", "no chest pain", "has a dog"], ["Chest pain"])
    grader, note = LiveGrader(exam), exam.notes["note_key"][2]
    pair = {"note_key": [note], "feature_key": exam.rubric["feature_key"]}
    mark = pl.DataFrame(pair | {"found": [True], "spans": [[[0, 13]]], "source": ["blind"]}, exam.labels.schema)
    (before,) = grader.drafts(note).values()
    grader.tell(mark.with_columns(found=not before.found))
    (after,) = grader.drafts(note).values()
    assert after.chance == pytest.approx(before.chance, abs=0.05)
    assert (standing(grader).checked, standing(grader).agreed, standing(grader).enough) == (1, 0, False)


def test_a_group_never_mixes_polarity_number_side_or_person(tmp_path, monkeypatch):
    monkeypatch.setattr("notescore_core.scoring.live.questions.SETTLED", 0)
    said = ["left leg pain 3 days", "right leg pain 3 days", "left leg pain 9 days", "no left leg pain 3 days"]
    said += ["father left leg pain 3 days"]
    exam = exam_of(tmp_path, said * 3, ["Leg pain"])
    grader, asked, texts = LiveGrader(exam), set(), dict(exam.notes["note_key", "pn_history"].rows())
    while question := next_question(grader, skip=asked):
        assert len(question.members) == 3 and len({texts[each.note_key] for each in question.members}) == 1
        asked |= {(each.note_key, question.feature_key) for each in question.members}
    assert len(asked) == 15


def test_points_and_the_pass_mark_raise_the_stakes(tmp_path):
    exam = exam_of(tmp_path, ["chest pain. fever", "chest pain"], ["Chest pain", "Fever"], {"Chest pain": 3})
    grader = LiveGrader(replace(exam, grading=Grading(pass_percent=75)))
    grader.chance = np.array(
        [(note, item) != (exam.notes[1, 0], exam.rubric[1, 0]) for _, note, item in grader.pairs.rows()]
    )
    stakes = dict(zip(grader.pairs[PAIR].rows(), _stakes(grader), strict=True))
    (safe, near), (large, small) = exam.notes["note_key"], exam.rubric["feature_key"]
    assert stakes[near, large] > stakes[safe, large] > stakes[safe, small]


def test_only_its_section_earns_an_item(tmp_path):
    write_table(
        tmp_path / "features.csv", "feature_num,case_num,feature_text,section", [("1", "A", "Chest pain", "Plan")]
    )
    notes = [("1", "A", "chest pain", "rest"), ("2", "A", "well", "chest pain"), ("3", "A", "chest pain", "")]
    write_table(tmp_path / "patient_notes.csv", "pn_num,case_num,History,Plan", notes)
    (tmp_path / "exam.toml").write_text('[notes]\npn_history = ["History", "Plan"]\n', encoding="utf-8")
    exam = read_exam(tmp_path)
    grader = LiveGrader(exam)
    spans = [(text, *grader.drafts(key).values()) for key, text in exam.notes["note_key", "pn_history"].rows()]
    assert [[text[start:end] for start, end in draft.spans] for text, draft in spans] == [["rest"], ["chest pain"], []]


def test_notes_without_words_earn_nothing(tmp_path):
    grader = LiveGrader(exam_of(tmp_path, ["", "...", "no"], ["Chest pain", "???"]))
    assert not grader.answers()["found"].any() and next_question(grader) is None
    assert len(blind_pairs(grader, 10)) == 6


def test_embeddings_are_kept_privately_and_a_withdrawn_note_leaves_them(tmp_path):
    exam, calls = exam_of(tmp_path, ["chest pain", "keeps ferrets"], ["Chest pain"]), []
    home = Home.open(tmp_path)

    def kept():
        return b"".join(path.read_bytes() for path in home.root.glob("live/*"))

    first = LiveGrader(exam, home, lambda *counts: calls.append(counts)).answers()
    assert calls[-1][0] == calls[-1][1] and stat.S_IMODE((home.root / "live").stat().st_mode) == 0o700
    assert_frame_equal(LiveGrader(exam, home, pytest.fail).answers(), first)
    forget_phrases(home.root, exam.notes["note_key"])
    assert b"ferrets" in kept()
    LiveGrader(replace(exam, notes=exam.notes.head(1)), home, pytest.fail)
    assert b"ferrets" not in kept() and b"chest" in kept()
    for path in home.root.glob("live/*"):
        path.write_bytes(b"cut short")
    assert_frame_equal(LiveGrader(exam, home).answers(), first)
    forget_phrases(home.root, exam.notes["note_key"].head(1))
    assert not kept()


@pytest.mark.parametrize("factor", [0.5, 1, 2])
def test_the_interval_holds_the_errors_though_the_doubts_are_off(factor):
    rng, held = np.random.default_rng(0), 0
    for _ in range(200):
        doubts = rng.beta(0.4, 4, 4000).clip(max=0.5)
        wrong = rng.random(4000) < factor * doubts
        errors = errors_left(doubts[60:], doubts[:60], wrong[:60].sum())
        held += errors.fewest <= wrong[60:].sum() <= errors.most
    assert held >= 180


def test_the_real_encoder_grades_a_case_that_its_weights_never_saw(shared_data, monkeypatch):
    monkeypatch.delenv("NOTESCORE_LIVE_ENCODER")
    exam, truth = unmarked(read_exam(shared_data / "osce"), ["3"])
    grader = LiveGrader(exam)
    list(marking(grader, truth, (0.02, 0.04, 0.07, 0.1)))
    assert (
        summarize(pair_counts(grader.answers().update(grader.marks[[*PAIR, "found"]], on=PAIR), truth))["kappa"] > 0.82
    )
