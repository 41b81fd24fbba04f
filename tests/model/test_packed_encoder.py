import copy
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import DistilBertConfig, ModernBertConfig, RobertaConfig

from notescore_core.errors import InputError
from notescore_core.model.device import autocast
from notescore_core.model.packed import attention, relative, token_batches
from notescore_core.model.packed.dropout import dropout
from notescore_core.model.packed.layers import runs_packed
from notescore_core.model.packed.operations import Operations
from notescore_core.model.packed.packing import Packing
from notescore_core.model.packed.products import OneDnnLinear
from tests.encoders import SHAPE, deberta_config
from tests.model.parity import (
    CONFIGS,
    EDGES,
    assert_same_gradients,
    gradients,
    random_batch,
    random_encoder,
    stock_hidden,
    worst_token_error,
)

CPU = torch.device("cpu")
LENGTHS = st.lists(st.integers(1, 60), min_size=1, max_size=12)


def assert_matches_transformers(encoder, lengths):
    batch = random_batch(lengths)
    found, expected = encoder(batch), stock_hidden(encoder, batch)
    assert worst_token_error(found, expected) < 2e-5
    assert_same_gradients(gradients(encoder, found), gradients(encoder, expected), 1e-4)


@pytest.mark.parametrize("attend", [attention.attend_each, attention.attend_grouped])
@pytest.mark.parametrize("kind", CONFIGS)
def test_hidden_states_and_gradients_match_transformers(kind, attend):
    encoder = random_encoder(CONFIGS[kind]())
    encoder.operations = Operations(attend=attend)
    assert_matches_transformers(encoder, EDGES)


@pytest.mark.parametrize("kind", CONFIGS)
def test_the_training_path_matches_transformers(kind):
    never = 1e-9  # takes the dropout branches and drops nothing
    encoder = random_encoder(CONFIGS[kind](hidden_dropout_prob=never, attention_probs_dropout_prob=never))
    assert_matches_transformers(encoder.train(), [40, 1, 7])


@pytest.mark.parametrize("lengths", [[1], [2], [1, 1, 1]])
def test_the_shortest_batches(lengths):
    encoder, batch = random_encoder(deberta_config()), random_batch(lengths)
    assert worst_token_error(encoder(batch), stock_hidden(encoder, batch)) < 2e-5


@pytest.mark.parametrize(
    "changes",
    [
        {"conv_kernel_size": 5, "conv_groups": 2, "conv_act": "tanh"},
        {"position_biased_input": True, "type_vocab_size": 2, "embedding_size": 16},
        {"position_buckets": 8, "max_relative_positions": 16, "norm_rel_ebd": "none", "hidden_act": "relu"},
    ],
)
def test_other_deberta_options(changes):
    assert_matches_transformers(random_encoder(deberta_config(**changes)), [40, 1, 7])


@pytest.mark.parametrize(
    "config",
    [
        RobertaConfig(vocab_size=400, type_vocab_size=1, max_position_embeddings=66, **SHAPE),
        DistilBertConfig(vocab_size=400, dim=32, n_layers=2, n_heads=2, hidden_dim=64, max_position_embeddings=64),
        ModernBertConfig(vocab_size=60000, max_position_embeddings=64, local_attention=16, **SHAPE),
        deberta_config(share_att_key=False, max_position_embeddings=64),
    ],
    ids=lambda config: config.model_type,
)
def test_other_encoders_run_in_padded_groups(config):
    encoder = random_encoder(config)
    assert not runs_packed(config)
    assert encoder.longest == 64
    assert_matches_transformers(encoder, [9, 64, 1, 50, 10])
    encoder.checkpoint_activations()
    assert gradients(encoder.train(), encoder(random_batch([9, 3])))
    with pytest.raises(InputError, match="65 tokens"):
        encoder(random_batch([65]))


@pytest.mark.parametrize("relative", [True, False])
def test_the_written_backward_pass_holds_under_dropout(relative):
    packing = Packing(random_batch([4, 1, 3]), CPU)

    def attend(qkv, distances):
        torch.manual_seed(0)
        return attention.attend_each(qkv, distances if relative else None, packing, 0.4)

    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in ((8, 3, 2, 2), (9, 2, 2, 2))]
    assert torch.autograd.gradcheck(attend, inputs, fast_mode=True)


def test_attention_dropout_keeps_the_mean():
    torch.manual_seed(0)
    context = attention.attend_each(torch.ones(200, 3, 4, 2), None, Packing(random_batch([200]), CPU), 0.5)
    assert context.mean() == pytest.approx(1, abs=0.01)
    assert context.std() == pytest.approx(200**-0.5, rel=0.1)


def test_recomputation_drops_the_same_units():
    encoder, batch, results = random_encoder(deberta_config()).train(), random_batch([20, 5]), []
    calls = []
    encoder.transformer.encoder.layer[0].intermediate.intermediate_act_fn.register_forward_hook(
        lambda *_: calls.append(1)
    )
    for _ in range(2):
        torch.manual_seed(3)
        results.append(gradients(encoder, encoder(batch)))
        encoder.checkpoint_activations()
    assert len(calls) == 3
    assert_same_gradients(*results, 1e-6)


def test_dropout_keeps_the_mean_and_follows_torchs_seed():
    ones = torch.ones(301, 333)
    torch.manual_seed(0)
    first, second = dropout(ones, 0.1), dropout(ones, 0.1)
    torch.manual_seed(0)
    assert torch.equal(dropout(ones, 0.1), first)
    assert (first == 0).float().mean() == pytest.approx(0.1, abs=0.004)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.01, abs=0.002)
    assert first.mean() == pytest.approx(1, abs=0.005)


def test_a_frozen_encoder_projects_its_positions_once(monkeypatch):
    encoder, calls, project = random_encoder(deberta_config()).freeze(CPU), [], relative.project
    monkeypatch.setattr(relative, "project", lambda *arguments: calls.append(1) or project(*arguments))
    for batch in random_batch([5, 9]), random_batch([512]):
        with torch.inference_mode():
            assert worst_token_error(encoder(batch), stock_hidden(encoder, batch)) < 2e-5
    assert len(calls) == encoder.config.num_hidden_layers


def _load_other_weights(encoder):
    encoder.load_state_dict({name: weight * 1.5 for name, weight in encoder.state_dict().items()})


def _step_a_fused_optimizer(encoder):
    encoder.requires_grad_(True)
    gradients(encoder, stock_hidden(encoder, random_batch([9])))
    torch.optim.AdamW(encoder.parameters(), lr=0.1, fused=True).step()
    encoder.requires_grad_(False)


def _train_past_the_version_count(encoder):
    encoder.requires_grad_(True)
    encoder(random_batch([9]))
    encoder.transformer.encoder.rel_embeddings.weight.data.normal_()
    encoder.requires_grad_(False)


@pytest.mark.parametrize(
    "change",
    [_load_other_weights, _step_a_fused_optimizer, _train_past_the_version_count, lambda e: e.bfloat16().float()],
)
def test_projected_positions_follow_the_weights(change):
    encoder, batch = random_encoder(deberta_config()).freeze(CPU), random_batch([30])
    encoder(batch)
    change(encoder)
    for each in encoder, copy.deepcopy(encoder):
        assert worst_token_error(each(batch), stock_hidden(each, batch)) < 2e-5


@pytest.mark.parametrize("attend", [attention.attend_each, attention.attend_grouped])
@pytest.mark.parametrize("mixed", [True, False], ids=["autocast", "bfloat16 weights"])
def test_bfloat16_training_stays_near_float32(attend, mixed):
    stock, batch = random_encoder(deberta_config()), random_batch([20, 17, 1])
    encoder = copy.deepcopy(stock).to(torch.float32 if mixed else torch.bfloat16)
    encoder.operations = Operations(attend=attend)
    with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
        found = encoder(batch)
    assert_same_gradients(gradients(encoder, found), gradients(stock, stock_hidden(stock, batch)), 0.1)


def test_a_cpu_stays_in_float32():
    with autocast(CPU):
        assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == torch.float32


@given(st.lists(st.integers(1, 60), max_size=30), st.integers(1, 100))
def test_token_batches_take_every_sequence_once_within_the_budget(lengths, budget):
    batches = token_batches(lengths, budget)
    order = [int(index) for batch in batches for index in batch]
    assert sorted(order) == list(range(len(lengths)))
    assert [lengths[index] for index in order] == sorted(lengths, reverse=True)
    sizes = [[lengths[index] for index in batch] for batch in batches]
    assert all(sum(batch) <= budget or len(batch) == 1 for batch in sizes)
    assert all(sum(batch) + after[0] > budget for batch, after in pairwise(sizes))


@given(LENGTHS)
def test_padding_is_small_and_comes_off_again(lengths):
    packing, tokens = Packing(random_batch(lengths), CPU), torch.arange(sum(lengths))
    assert torch.equal(packing.unpad([group.pad(tokens).where(group.real, -1) for group in packing.groups]), tokens)
    assert np.mean(torch.cat([group.real.flatten() for group in packing.groups]).numpy()) >= 0.75


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this PyTorch has no oneDNN")
def test_onednns_product_has_the_gradients_of_a_linear_layer():
    torch.manual_seed(0)
    inputs, d_output = [torch.randn(shape, requires_grad=True) for shape in ((7, 5), (3, 5), (3,))], torch.randn(3, 7).T
    ours, stock = OneDnnLinear.apply(*inputs), torch.nn.functional.linear(*inputs)
    torch.testing.assert_close(*([each, *torch.autograd.grad(each, inputs, d_output)] for each in (ours, stock)))
