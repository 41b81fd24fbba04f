import numpy as np
import pytest
import torch

from notescore_core.config.recipe import Recipe
from notescore_core.exam.identity import Feature
from notescore_core.model.packed import Packed
from notescore_core.model.windows import windows
from notescore_core.training import phases
from notescore_core.training.objectives import objective_for
from notescore_pipeline.recipe_files import resolve_recipe
from tests.training.notes import COUGH, FEATURES, FEVER, SOMEWHERE, clinic, examples_of


def start(recipe, examples, source, features=FEATURES):
    objective = objective_for(phases.supervised(recipe, features, examples)[0], source, 128)
    return objective, objective.rows(0, np.random.default_rng(0))


def logits(model, text):
    (window,) = windows(model.tokenizer, model.tokenizer.encode(text), 128)
    return model.eval()(Packed.of([window]))[window.own].detach()


def test_an_unknown_pair_gets_no_gradient(tokenizer, tiny_bert):
    objective, rows = start(Recipe(), clinic(tokenizer, 5), tiny_bert)
    objective.loss(objective.model, rows).backward()
    assert objective.model.head.weight.grad.any(dim=1).tolist() == [feature != COUGH for feature in FEATURES]


def test_the_papers_loss_is_plain_cross_entropy_on_the_notes_tokens(tokenizer, tiny_bert):
    objective, rows = start(resolve_recipe(None, "paper"), clinic(tokenizer), tiny_bert)
    model = objective.model.eval()
    one_by_one = torch.cat([model(Packed.of([row]))[row.own] for row in rows])
    expected = torch.nn.BCEWithLogitsLoss()(one_by_one, torch.cat([torch.tensor(row.targets).float() for row in rows]))

    mean = objective.loss(model, rows) * objective.loss_scale / sum(row.count for row in rows)
    assert mean.item() == pytest.approx(expected.item(), rel=1e-4)
    assert {group["lr"] for group in objective.parameter_groups()} == {2e-5}
    assert all(parameter.requires_grad for parameter in model.parameters())


def test_rates_fall_towards_the_bottom_and_cover_what_learns(tokenizer, tiny_deberta):
    recipe = Recipe(train={"learning_rate": 1e-3, "head_learning_rate": 0.1, "bottom_rate": 0.25})
    objective, _ = start(recipe, clinic(tokenizer), tiny_deberta)
    rates = {parameter: group["lr"] for group in objective.parameter_groups() for parameter in group["params"]}
    stock = objective.model.encoder.transformer

    assert rates[objective.model.head.weight] == 0.1
    assert rates[stock.encoder.layer[-1].output.dense.weight] == 1e-3
    assert rates[stock.embeddings.LayerNorm.weight] == 0.25e-3
    assert len(rates) == len(list(objective.model.parameters())) - 1  # the word embeddings


def test_a_new_feature_starts_from_its_wording_and_old_ones_are_kept(tokenizer, tiny_bert, tmp_path):
    first, _ = start(Recipe(), clinic(tokenizer), tiny_bert)
    first.model.save(tmp_path)
    second, _ = start(Recipe(), clinic(tokenizer), tmp_path, [*FEATURES, Feature("0", "Nausea")])

    assert torch.equal(second.model.head.weight[:-1], first.model.head.weight)
    own, other = (logits(second.model, text)[:, -1].mean() for text in ("nausea", "fever"))
    assert own > other + 1


def test_a_mark_without_a_location_asks_for_the_best_token(tokenizer, tiny_bert):
    text = "has chills at night"
    recipe = Recipe(train={"mask": 0, "positive_weight": 1})
    objective, rows = start(recipe, examples_of(tokenizer, [(text, {FEVER: SOMEWHERE})]), tiny_bert)
    best = logits(objective.model, text)[:, FEATURES.index(FEVER)].max()
    assert objective.loss(objective.model, rows).item() == pytest.approx(-best.sigmoid().log().item(), rel=1e-4)
