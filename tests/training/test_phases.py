import json

import pytest

from notescore_core.config.recipe import Recipe
from notescore_core.training import phases
from notescore_pipeline.recipe_files import resolve_recipe
from tests.training.notes import FEATURES, clinic

NOTE_TOKENS = 204


def test_epochs_are_kept_and_a_budget_only_lowers_them(tokenizer):
    def planned(**train):
        return phases.supervised(Recipe(train=train), FEATURES, clinic(tokenizer))[0]

    free = planned(epochs=7)
    assert free.epochs == planned(epochs=7, token_budget=10**9).epochs == 7
    assert planned(epochs=7, token_budget=2 * free.epoch_tokens).epochs == 2


def test_more_notes_get_fewer_epochs_but_more_tokens():
    sizes = [notes * NOTE_TOKENS for notes in (10, 200, 1000, 10_000)]
    tokens = [phases.planned_tokens(Recipe(), "supervised", size, 0, 14) for size in sizes]
    assert tokens == sorted(tokens)
    assert [total // size for total, size in zip(tokens, sizes, strict=True)] == [100, 23, 10, 4]


def test_a_short_training_gets_a_short_refinement(tokenizer):
    examples = clinic(tokenizer)
    recipe = Recipe(train={"epochs": 2}, pseudo={"start": "teacher"})
    (phase,) = phases.refinement(recipe, FEATURES, examples, examples, seed=0)
    assert phase.epochs == 2


@pytest.mark.parametrize("copies", [1, 500])
def test_a_student_trains_for_as_long_as_its_teacher_did(tokenizer, copies):
    (teacher,) = phases.supervised(Recipe(), FEATURES, examples := clinic(tokenizer))
    (student,) = phases.refinement(Recipe(), FEATURES, examples, clinic(tokenizer, copies), seed=0)
    assert student.tokens == teacher.tokens


def test_a_thin_case_is_repeated(tokenizer):
    examples = clinic(tokenizer)
    (phase,) = phases.supervised(Recipe(), FEATURES, examples[:1] * 16 + examples[3:])
    assert phase.repeats.tolist() == [1] * 16 + [4]


def test_true_labels_keep_their_share_among_many_pseudo_labels(tokenizer):
    recipe, examples = Recipe(), clinic(tokenizer)
    (phase,) = phases.refinement(recipe, FEATURES, examples, clinic(tokenizer, 50), seed=0)
    labelled = phase.repeats @ [len(example.note.ids) for example in examples]
    assert labelled / phase.epoch_tokens == pytest.approx(recipe.pseudo.labelled_share, abs=0.01)


@pytest.mark.parametrize("name", ["paper", "paper-xlarge", "paper-xxlarge"])
def test_the_paper_refines_on_half_the_pairs_then_on_the_labels(tokenizer, name):
    recipe, examples, pseudo = resolve_recipe(None, name), clinic(tokenizer), clinic(tokenizer, 100)
    first, second = phases.refinement(recipe, FEATURES, examples, pseudo, seed=0)

    assert (first.epochs, len(first.examples), second.epochs, len(second.pseudo)) == (1, 0, 4, 0)
    kept, offered = (sum(example.known.sum() for example in group) for group in (first.pseudo, pseudo))
    assert kept / offered == pytest.approx(0.5, abs=0.05)


def test_the_small_recipe_has_a_bounded_cost():
    recipe = resolve_recipe(None, "small")
    mlm, fold, refinement = (
        phases.planned_tokens(recipe, stage, 1000 * NOTE_TOKENS, 41_000 * NOTE_TOKENS, 14)
        for stage in ("mlm", "supervised", "refinement")
    )
    assert mlm + recipe.folds * fold + (recipe.folds + 1) * refinement <= 7_000_000


@pytest.mark.parametrize(("start", "release_from"), [("teacher", "fold"), ("encoder", "encoder")])
def test_a_recipe_stored_in_format_3_keeps_its_stages(tmp_path, start, release_from):
    stored = {"mlm": {"epochs": 1}, "pseudo": {"start": start, "labelled_share": 0.6}}
    (path := tmp_path / "recipe.json").write_text(json.dumps({"format": 3, "recipe": stored}))
    recipe = resolve_recipe(None, str(path))
    assert (recipe.release_from, recipe.control, recipe.pseudo.second_opinion) == (release_from, False, False)
