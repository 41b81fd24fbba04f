from dataclasses import replace

import polars as pl

from notescore_core.demo.writer import write_demo_exam
from notescore_core.exam.exam import SPANS
from notescore_core.exam.reader import read_exam
from notescore_core.grades.marking import model_answers
from notescore_core.grades.scored import ModelUsed
from notescore_core.scoring.note_flags import BARE, COPIED, MISFILED, PASTED, NoteFlags, flagged
from tests.school.exams import sure_model


def test_gamed_and_misfiled_notes_are_flagged_and_hardly_any_other(tmp_path):
    write_demo_exam(tmp_path, labelled=90, unlabelled=0)
    exam = read_exam(tmp_path)
    flags = NoteFlags(exam.rubric)
    assert len(flags(exam.labels, exam.notes)) <= 1

    fullest = exam.labels.group_by("note_key").agg(pl.mean("found")).sort("found", "note_key")["note_key"][-1]
    answers, note = exam.labels.filter(note_key=fullest), exam.notes.filter(note_key=fullest)
    wordings = exam.rubric.filter(case_num=note["case_num"][0])["feature_text"]
    words = sorted({word for wording in wordings for word in wording.lower().split("-")})
    other_case = exam.rubric.filter(pl.col("case_num") != note["case_num"][0])["case_num"][0]
    for changes, found, reason in [
        ({"pn_history": "My note follows.\n" * 20 + "\n".join(wordings).replace("-", " ")}, True, PASTED),
        ({"pn_history": ", ".join(words)}, True, BARE),
        ({"case_num": other_case}, False, MISFILED),
    ]:
        changed = note.with_columns(**{name: pl.lit(value) for name, value in changes.items()})
        assert flags(answers.with_columns(pl.col("found") & found), changed) == {fullest: reason}


def test_one_alternative_of_each_item_is_a_pasted_rubric():
    wordings = ["No-rash-OR-No-itch", "Father-had-MI-OR-Family-history-of-MI", "Chest-pressure", "Few-months-duration"]
    flags = NoteFlags(pl.DataFrame({"case_num": "1", "feature_key": wordings, "feature_text": wordings}))
    texts = {
        "pasted": "1. NO RASH\r\n2. FATHER HAD MI\r\n3. CHEST PRESSURE\r\n4. FEW_MONTHS_DURATION",
        "terse": "17 M chest pressure x3mo. No rash. FH dad MI. NKDA",
    }
    notes = pl.DataFrame({"note_key": list(texts), "case_num": "1", "pn_history": list(texts.values())})
    answers = notes.select("note_key", found=True, spans=pl.lit([[0, 5]], dtype=SPANS))
    assert flags(answers, notes) == {"pasted": PASTED}


def test_a_flag_sends_every_item_of_its_note_to_review():
    answers = pl.DataFrame({"note_key": ["a", "a", "b", "b"], "needs_review": False, "reason": [None, "x", None, "x"]})
    assert flagged(answers, {"a": PASTED}).rows() == [("a", True, PASTED)] * 2 + [("b", False, None), ("b", False, "x")]


def test_score_flags_both_of_two_near_copies(tmp_path, tiny_bert):
    write_demo_exam(tmp_path / "exam", labelled=0, unlabelled=30)
    exam = read_exam(tmp_path / "exam")
    first = exam.notes.head(1)
    copy = first.with_columns(pl.col("pn_history") + " Thanks.", note_key=pl.lit("copy"), pn_num=pl.lit("copy"))
    model = ModelUsed(None, str(sure_model(tiny_bert, tmp_path / "model", exam, found=False)), draft=False)

    answers = model_answers(replace(exam, notes=pl.concat([exam.notes, copy])), model, lambda _: None)
    copied = answers.filter(reason=COPIED)
    assert set(copied["note_key"]) == {first["note_key"][0], "copy"} and copied["needs_review"].all()
