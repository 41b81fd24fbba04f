import random
import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from notescore_core.exam.identity import Feature
from notescore_core.statements.context import Context
from notescore_core.statements.expectation import Evidence, expectations
from notescore_core.statements.near_misses import KINDS, RIGHT, Item, frames, in_place_of

PHRASES = {
    "71-year-old": ["71 yo", "71"],
    "No rash": ["denies rash", "no skin eruption"],
    "Left-calf-swelling": ["L calf is swollen", "LLE edema"],
    "Mother has gout": ["mom has gout", "gout in mother"],
    "Weight gain": ["gained weight"],
}


def item(wording, phrases, phrasing="training"):
    feature = Feature("1", wording)
    marks = [Evidence(phrase, feature.key, [(0, len(phrase))]) for phrase in phrases]
    return Item(feature, expectations([feature], marks)[feature.key], phrases, phrasing)


def drawn(wording, kind, count=60):
    own, rng = item(wording, PHRASES[wording]), random.Random(0)
    return [each for _ in range(count) if (each := own.right(rng) if kind == RIGHT else own.wrong(rng, kind))]


@pytest.mark.parametrize(
    ("wording", "kinds"),
    [
        ("71-year-old", {"number", "person"}),
        ("No rash", {"affirmed", "unsure", "person", "similar"}),
        ("Left-calf-swelling", {"negated", "unsure", "person", "opposite", "side", "similar"}),
        ("Mother has gout", {"negated", "unsure", "person", "similar"}),
        ("Weight gain", {"negated", "unsure", "person", "opposite", "similar"}),
    ],
)
def test_each_item_gets_the_kinds_that_suit_it(wording, kinds):
    assert {kind for kind in KINDS if drawn(wording, kind)} == kinds
    assert not any(statement.earning for kind in kinds for statement in drawn(wording, kind))


def test_a_changed_word_is_really_changed():
    assert not any(re.search(r"\b71 y|seventy-one", each.text) for each in drawn("71-year-old", "number"))
    assert not any(
        re.search(r"(?<!and )(?<![/>])\b(left|l|lle) (calf|edema)", each.text, re.I)
        for each in drawn("Left-calf-swelling", "side")
    )


@pytest.mark.parametrize("wording", PHRASES)
def test_right_twins_mostly_pass_the_checks(wording):
    expectation, kinds = item(wording, PHRASES[wording]).expectation, Counter()
    for statement in drawn(wording, RIGHT, 200):
        context = Context(statement.text)
        kinds[expectation.conflict(context.traits(context.statements(sorted(statement.earning))[-1]))] += 1
    assert kinds[None] > 0.8 * kinds.total()


@pytest.mark.parametrize(
    ("wording", "phrases", "kind", "never"),
    [
        ("Weight-stable", ["denies weight loss"], "opposite", r"denies weight (?!loss)"),
        ("Unilateral headache", ["unilateral headache"], "side", r"(?<!and )\b(left|right) headache"),
        ("Sibling-died", ["sibling died"], "person", r"\b(brother|sister) died"),
        ("No other symptoms", ["denies numbness"], "similar", r"."),
        ("Last-period-6-weeks-ago", ["LMP 6 weeks ago"], "negated", r"(denies|no) [\w ]+, LMP"),
        ("Aunt has gout", ["aunt has gout"], RIGHT, r"(uncle|cousin) has gout"),
        ("Right-lower-quadrant-pain", ["RLQ pain"], RIGHT, r"\b(r|rt|right|lower) pain"),
        ("9" * 400 + " days", [], "number", r"."),
    ],
)
def test_no_sentence_gets_the_wrong_mark(wording, phrases, kind, never):
    own, rng = item(wording, phrases), random.Random(0)
    made = (own.right(rng) if kind == RIGHT else own.wrong(rng, kind) for _ in range(100))
    assert not [each.text for each in made if each and re.search(never, each.text)]


def test_the_probes_share_no_frame_with_training():
    training, probing = ({each for listed in frames()[name].values() for each in listed} for name in frames())
    assert not training & probing


def test_a_sentence_takes_the_place_of_those_with_the_spans():
    text = "Cough 2.5 days. No rash.\nSmokes\nNo itch or rash"
    spans = [match.span() for match in re.finditer("rash", text)]
    assert in_place_of(text, spans, "Has a rash") == "Cough 2.5 days. Has a rash. Smokes\n"


@given(st.text(min_size=1, max_size=30), st.lists(st.text(min_size=1, max_size=20), max_size=3), st.integers(0, 99))
def test_any_wording_and_marks_give_spans_inside_their_text(wording, phrases, seed):
    rng = random.Random(seed)
    for own in item(wording, [*phrases, "<list> {a|b} [@~] 0 days"]), item(wording, phrases, "probing"):
        for statement in filter(None, [own.right(rng), *(own.wrong(rng, kind) for kind in KINDS)]):
            assert all(
                0 <= start <= end <= len(statement.text) for start, end in statement.earning + statement.findings
            )
