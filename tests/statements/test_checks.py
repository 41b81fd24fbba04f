from itertools import pairwise

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from notescore_core.exam.exam import SPANS
from notescore_core.exam.identity import Feature
from notescore_core.scoring.calibration import Calibration
from notescore_core.scoring.checks import checked
from notescore_core.statements.expectation import REASONS, Evidence, expectations
from notescore_core.statements.vocabulary import entries, groups, lists, terms

CALIBRATION = Calibration(least_chance=0.5, conflict=5)


def evidence(feature, marked):
    """`marked` has its spans in braces."""
    parts = marked.replace("}", "{").split("{")
    ends = [len("".join(parts[: place + 1])) for place in range(len(parts) - 1)]
    return Evidence("".join(parts), feature.key, list(zip(ends[::2], ends[1::2], strict=True)))


def answer(wording, marked, examples=(), calibration=CALIBRATION, confidence=0.98):
    feature = Feature("1", wording)
    text, key, spans = evidence(feature, marked)
    row = {"note_key": "n", "feature_key": key, "found": True, "spans": [spans], "confidence": confidence}
    expected = expectations([feature], [evidence(feature, example) for example in examples])
    notes = pl.DataFrame({"note_key": "n", "pn_history": text})
    return checked(pl.DataFrame(row, schema_overrides={"spans": SPANS}), notes, expected, calibration).row(
        0, named=True
    )


@pytest.mark.parametrize(
    ("wording", "marked", "kind"),
    [
        ("No-shortness-of-breath", "Reports {shortness of breath}.", "affirmed"),
        ("No rash", "{Denies} itch, has a {rash} on the arm", "affirmed"),
        ("No rash", "{rash} since Monday, {no} itch", "affirmed"),
        ("No rash", "He {denies}.", "partial"),
        ("Night sweats", "Denies cough, chills,\r\n{night sweats} or wheeze", "negated"),
        ("Night sweats", "{night sweats}: none", "negated"),
        ("Night sweats", "(-) {night sweats}", "negated"),
        ("Night sweats", "Forgot to ask about {night sweats}", "unsure"),
        ("No rash", "{rash} not assessed", "unsure"),
        ("Night sweats", "Told to call if {night sweats} begin", "unsure"),
        ("Smokes", "Her husband {smokes}", "person"),
        ("Asthma", "FH: gout, {asthma}", "person"),
        ("Mother has gout", "{Uncle has gout}", "person"),
        ("Family-history-of-gout", "PMH: {gout}", "person"),
        ("Family-history-of-gout", "{father-in-law has gout}", "person"),
        ("71-year-old", "{17 year old} man", "number"),
        ("71-year-old", "Seventy-four {years old}", "number"),
        ("71-year-old", "pulse {71}", "number"),
        ("Cough for 2 weeks", "{cough x2 months}", "number"),
        ("Left-calf-swelling", "{edema of RLE}", "side"),
        ("Left-calf-swelling", "right {calf swelling}", "side"),
        ("Appetite loss", "{increased appetite}", "opposite"),
        ("Pain not relieved by rest", "{pain relieved by rest}", "opposite"),
        ("Left-calf-swelling", "{left wrist swelling}", "similar"),
        ("Nausea", "no fever, chills, {nausea}, vomiting", "negated"),
        ("Nausea", "has not had any episodes of {nausea}", "negated"),
        ("Nausea", "deneis {nausea}", "negated"),
        ("Father-had-MI", "{father never had MI}", "negated"),
        ("Father-had-MI", "FH: {M - MI}", "person"),
        ("Father-had-MI", "FH: mom gout\r\nPMH: {MI}", "person"),
        ("Sibling-died-2-months-ago", "{uncle died 2 months ago}", "person"),
        ("Sibling-died-2-months-ago", "{brother died 2 years ago}", "number"),
        ("Weight-stable", "{weight loss}", "opposite"),
        ("No rash", "{No rash}. Later: has a rash.", "both"),
    ],
)
def test_a_conflict_gives_its_reason_and_lowers_the_chance(wording, marked, kind):
    row = answer(wording, marked)
    assert row["reason"] == REASONS[kind]
    assert (row["confidence"] if row["found"] else 1 - row["confidence"]) < 0.96


@pytest.mark.parametrize(
    ("wording", "marked"),
    [
        ("No-shortness-of-breath", "{Denies} cough, wheeze, chest pain, or {SOB}."),
        ("No rash", "{rash? No}"),
        ("No rash", "{Denies} any change in the color of his urine (dark), pain when he is tired, {rash}."),
        ("No rash", "{-rash}"),
        ("No fever", "{Afebrile} at home"),
        ("No rash", "Wife says he has had {no rash}"),
        ("Night sweats", "No cough but {night sweats}"),
        ("Night sweats", "No cough. {Night sweats}, no wheeze"),
        ("Night sweats", "Diet not asked, {night sweats} for a month"),
        ("Smokes", "Lives with her husband and {smokes}"),
        ("Family-history-of-gout", "FH: {gout}"),
        ("Family-history-of-gout", "{gout in her aunt}"),
        ("71-year-old", "{Seventy-one}-year-old mother of two"),
        ("71-year-old", "{71yo}F"),
        ("Cough for 2 weeks", "{cough for 15 days}"),
        ("Cough for 2 weeks", "{cough 2/52}"),
        ("Left-calf-swelling", "{LLE edema}"),
        ("No rash", "{Denies} any nausea or\r\n{rash}"),
        ("No rash", "{denies}\r\n{rash}"),
        ("No rash", "{No} change in vision, wt. loss, or {rash}"),
        ("No rash", "{denies} nausea vomiting fever chills sweats chest pain cough {rash}"),
        ("No rash", "{Denies} " + "fever, chest pain, " * 12 + "{rash}"),
        ("No-relief-with-antacids", "{Tums ineffective}"),
        ("Nausea", "Denies fever, mild {nausea}"),
        ("Nausea", "Tobacco: denies\r\n{Nausea} since Monday"),
        ("Nausea", "unsure of cause, has {nausea}"),
        ("Appetite loss", "{no appetite} for a week"),
        ("Weight-stable", "{Denies} fever, {weight gain or loss}"),
        ("Last-period-6-weeks-ago", "Denies discharge, {LMP 6 weeks ago}"),
        ("1-day-duration", "{since yesterday morning} 7/10"),
        ("Family-history-of-MI", "FH:\r\n-thyroid\r\n-{MI}"),
        ("Father-had-MI", "Dad 52 yo. He had a {heart attack}"),
        ("Father-had-MI", "FH: {F - MI}"),
        ("Grandmother had gout", "{maternal grandmother had gout}"),
        ("Sibling-died", "{brother passed away}"),
        ("Uses-friend's-medication", "{adderall from a friend}"),
        ("Unilateral headache", "{left-sided headache}"),
    ],
)
def test_a_right_statement_is_left_alone(wording, marked):
    row = answer(wording, marked)
    assert (row["found"], row["confidence"], row["reason"]) == (True, 0.98, None)


def test_marked_examples_widen_what_is_accepted():
    examples = ["{No desire to eat} now", "{eats less}"]
    assert answer("Appetite loss", "{no wish for food}")["reason"]
    assert not answer("Appetite loss", "{no wish for food}", examples)["reason"]
    assert answer("Appetite loss", "no {appetite loss}", examples)["reason"]


def test_a_strong_conflict_withdraws_the_find_unless_the_recipe_fixes_its_threshold():
    withdrawn = answer("71-year-old", "{17 year old}")
    assert (withdrawn["found"], withdrawn["spans"]) == (False, [])
    assert answer("71-year-old", "{17 year old}", calibration=Calibration(conflict=5))["found"]


WORDS = [word for listed in lists()["roles"].values() for word in entries(listed)]
WORDS += [
    *(word for words in groups().values() for word in words[:1]),
    "3",
    "1/2",
    "٣",
    "9" * 400,
    "²",
    "wife",
    ",",
    ".",
    "\r\n",
    "İ",
]


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=4), min_size=1, max_size=25), st.data())
def test_any_span_of_any_text_can_be_checked(words, data):
    text = " ".join(words).replace("{", "").replace("}", "") + "."
    found = terms(text)
    assert all(a.start < a.end <= b.start for a, b in pairwise(found))
    start = data.draw(st.integers(0, len(text) - 1))
    end = data.draw(st.integers(start + 1, len(text)))
    wording = data.draw(st.sampled_from(["No rash", "2 weeks", "Left leg", "Mother has gout", text]))
    marked = f"{text[:start]}{{{text[start:end]}}}{text[end:]}"
    assert answer(wording, marked, [marked])["reason"] in (None, *REASONS.values())
