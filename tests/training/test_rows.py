from collections import Counter

import numpy as np
import pytest

from notescore_core.config.recipe import Recipe
from notescore_core.exam.identity import Feature
from notescore_core.training import phases
from notescore_core.training.made_up import MadeUp
from notescore_core.training.rows import MaskedRows, SpanRows
from notescore_pipeline.recipe_files import resolve_recipe
from tests.training.notes import FEATURES, FEVER, PAIN, SOMEWHERE, clinic, examples_of

PAPER = resolve_recipe(None, "paper")


def epochs(tokenizer, recipe, examples, count=1, max_tokens=512):
    (phase,) = phases.supervised(recipe, FEATURES, examples)
    rows = SpanRows(phase, phase.fit, tokenizer, max_tokens)
    return [row for epoch in range(count or phase.epochs) for row in rows(np.random.default_rng(epoch))]


def marked(row, feature):
    """The ids of each run of tokens that the row marks for this feature."""
    flags = row.targets[:, row.outputs.tolist().index(FEATURES.index(feature))] == 1
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    return {tuple(row.ids[row.own][start:stop].tolist()) for start, stop in edges}


def encoded(tokenizer, *phrases):
    return {tuple(tokenizer.encode(phrase).tolist()) for phrase in phrases}


def test_augmented_targets_mark_only_phrases_of_their_feature(tokenizer):
    rows = epochs(tokenizer, Recipe(train={"mask": 0, "swap": 0.7, "near_misses": 0}), clinic(tokenizer), 60)
    rows = [row for row in rows if len(row.outputs) == 3]

    assert len({row.ids.tobytes() for row in rows}) > 40
    assert set().union(*(marked(row, PAIN) for row in rows)) == encoded(tokenizer, "chest pain", "Pressure", "angina")
    assert set().union(*(marked(row, FEVER) for row in rows)) == encoded(tokenizer, "Fever", "chills")
    assert all(np.isnan(row.targets[:, 2]).all() for row in rows), "an unknown pair stays unknown"
    other_case = tokenizer.encode("coffee").astype(np.int64).tobytes()
    assert not any(other_case in row.ids.tobytes() for row in rows)


def test_masking_spares_the_spans(tokenizer):
    examples = examples_of(tokenizer, [("has chest pain at night", {PAIN: ["chest pain"]})])
    rows = epochs(tokenizer, Recipe(train={"mask": 0.9, "swap": 0, "near_misses": 0}), examples, 5)

    assert set().union(*(marked(row, PAIN) for row in rows)) == encoded(tokenizer, "chest pain")
    assert all(tokenizer.mask_id in row.ids for row in rows)


def test_splicing_draws_a_note_as_often_as_an_epoch_shows_it(tokenizer):
    notes = [("chest pain", {PAIN: ["chest pain"]})] * 16 + [("fever", {FEVER: ["fever"]})]
    rows = epochs(
        tokenizer,
        Recipe(train={"mask": 0, "swap": 0, "splice": 1, "near_misses": 0}),
        examples_of(tokenizer, notes),
        30,
    )
    rare, common = (sum((row.ids == tokenizer.encode(word)[0]).sum() for row in rows) for word in ("fever", "chest"))

    assert rare / common == pytest.approx(4 / 16, rel=0.2)  # balancing shows the rare note four times


def test_a_span_in_pieces_is_not_swapped(tokenizer):
    examples = examples_of(tokenizer, [("no chest pain or fever", {PAIN: ["no chest pain"], FEVER: ["no", "fever"]})])
    rows = epochs(tokenizer, Recipe(train={"mask": 0, "swap": 1, "splice": 0, "near_misses": 0}), examples, 5)
    assert {tuple(row.ids[row.own].tolist()) for row in rows} == encoded(tokenizer, "no chest pain or fever")


def test_a_note_with_an_unplaced_label_keeps_all_its_words(tokenizer):
    text = "Has chest pain. Feels hot. Smokes."
    examples = examples_of(tokenizer, [(text, {PAIN: ["chest pain"], FEVER: SOMEWHERE})])
    rows = epochs(tokenizer, Recipe(train={"mask": 0, "near_misses": 0}), examples, 5)
    assert {tuple(row.ids[row.own].tolist()) for row in rows} == encoded(tokenizer, text)
    assert all(row.unplaced.tolist() == [FEATURES.index(FEVER)] for row in rows)


def test_an_epoch_of_the_paper_is_each_labelled_pair_once_unchanged(tokenizer):
    examples = clinic(tokenizer)
    rows = epochs(tokenizer, PAPER, examples)
    assert Counter((tuple(row.ids[row.own]), row.targets.tobytes()) for row in rows) == Counter(
        (tuple(example.note.ids), example.targets[:, column].tobytes())
        for example in examples
        for column in np.flatnonzero(example.known)
    )


def test_windows_hold_each_target_once(tokenizer):
    (example,) = examples_of(tokenizer, [("feels well " * 60 + "fever", {FEVER: ["fever"]})])
    rows = epochs(tokenizer, PAPER.model_copy(update={"head": "checklist"}), [example], max_tokens=32)

    assert len(rows) > 3 and sum(row.count for row in rows) == len(example.note.ids)
    assert set().union(*(marked(row, FEVER) for row in rows)) == encoded(tokenizer, "fever")


@pytest.mark.parametrize("head", ["checklist", "pair"])
def test_a_budget_is_nearly_spent_and_not_exceeded(tokenizer, head):
    rows = epochs(tokenizer, Recipe(head=head, train={"token_budget": 6000}), clinic(tokenizer, 8), count=0)
    assert 5500 < sum(len(row.ids) for row in rows) <= 6000


def test_splicing_short_notes_does_not_lengthen_training(tokenizer):
    examples = examples_of(tokenizer, [("has chest pain at night", {PAIN: ["chest pain"]})] * 50)
    rows = epochs(tokenizer, Recipe(train={"epochs": 2}), examples, count=0)
    assert sum(len(row.ids) for row in rows) <= 2 * sum(len(example.note.ids) for example in examples)


def test_mlm_hides_15_percent_afresh_and_no_special_token(tokenizer):
    notes = tokenizer.tokenize(["a"], ["0"], ["patient has chest pain " * 50])
    masked = MaskedRows(phases.adaptation(PAPER, notes), PAPER.mlm, tokenizer, 512)
    (first,), (again,), (second,) = (masked(np.random.default_rng(seed)) for seed in (0, 0, 1))

    assert first.count == round(0.15 * len(notes[0].ids))
    assert first.answers.tolist() == notes[0].ids[first.positions - 1].tolist()
    assert set(np.flatnonzero(first.ids[1:-1] != notes[0].ids) + 1) <= set(first.positions)
    assert (first.ids[first.positions] == tokenizer.mask_id).mean() > 0.6
    assert first.ids.tolist() == again.ids.tolist() != second.ids.tolist()


def test_near_misses_hold_the_key_words_without_earning_the_item(tokenizer):
    examples = examples_of(tokenizer, [("Has chest pain.", {PAIN: ["chest pain"], FEVER: SOMEWHERE})])
    rows = epochs(tokenizer, Recipe(train={"mask": 0, "near_misses": 2}), examples, 40)
    (word,) = tokenizer.encode("chest")
    pain, fever = (FEATURES.index(feature) for feature in (PAIN, FEVER))

    on_the_word = np.concatenate([row.targets[row.ids[row.own] == word, pain] for row in rows])
    assert set(on_the_word.tolist()) == {0, 1}
    assert all(np.isnan(row.targets[:, fever]).all() for row in rows), "no twin stands in for words nobody marked"


def test_ordinary_words_are_mistyped_too_so_that_odd_spelling_earns_nothing(tokenizer):
    examples = examples_of(tokenizer, [("Has chest pain since morning.", {PAIN: ["chest pain"], FEVER: []})])
    rows = epochs(tokenizer, Recipe(train={"mask": 0, "swap": 0, "splice": 0, "near_misses": 1e-9}), examples, 200)

    assert len({row.ids.tobytes() for row in rows}) > 10
    assert set().union(*(marked(row, PAIN) for row in rows)) == encoded(tokenizer, "chest pain")
    assert all((row.targets[:, 1] == 0).all() and np.isnan(row.targets[:, 2]).all() for row in rows)


def test_a_right_twin_earns_no_other_item_unless_the_two_are_related(tokenizer):
    features = [PAIN, FEVER, anywhere := Feature("0", "Pain")]
    marks = {PAIN: ["chest pain"], FEVER: [], anywhere: []}
    (example,) = examples_of(tokenizer, [("Has chest pain.", marks)], features)
    texts = MadeUp(features, [example], tokenizer)(example, 200, np.random.default_rng(0))

    earning = np.concatenate([text.targets[text.targets[:, 0] == 1] for text in texts])
    assert len(earning) > 20
    assert (earning[:, 1] == 0).all() and np.isnan(earning[:, 2]).all()


def test_the_published_method_makes_up_no_text(tokenizer):
    examples = examples_of(tokenizer, [("Has chest pain.", {PAIN: ["chest pain"]})])
    assert {tuple(row.ids[row.own].tolist()) for row in epochs(tokenizer, PAPER, examples, 5)} == encoded(
        tokenizer, "Has chest pain."
    )
