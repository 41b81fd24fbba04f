"""Compares an encoder with the stock transformers module that it wraps."""

import re

import numpy as np
import torch
from transformers import AutoModel, BertConfig

from notescore_core.model.encoder import Encoder
from notescore_core.model.packed import Packed
from tests.encoders import SHAPE, deberta_config

EDGES = [1, 2, 31, 32, 33, 63, 64, 65, 127, 128, 129, 130, 255, 256, 257, 511, 512]  # of tiles and of position buckets
CONFIGS = {
    "deberta-v2": lambda **changes: deberta_config(conv=True, **changes),
    "deberta-v3": lambda **changes: deberta_config(conv=False, **changes),
    "bert": lambda **changes: BertConfig(vocab_size=400, **SHAPE | changes),
}


def random_encoder(config):
    """Weights large enough that attention is far from uniform, and no bias or norm left at its default."""
    torch.manual_seed(0)
    transformer = AutoModel.from_config(config)
    with torch.no_grad():
        for weight in transformer.parameters():
            weight += 0.15 * torch.randn_like(weight)
    return Encoder(transformer).eval()


def random_batch(lengths, seed=0):
    rng = np.random.default_rng(seed)
    return Packed(rng.integers(5, 200, sum(lengths)), rng.integers(0, 2, sum(lengths)), np.array(lengths))


def stock_hidden(encoder, packed):
    """Each sequence alone through transformers."""
    ids, types = (torch.tensor(each, device=encoder.device)[None] for each in (packed.ids, packed.types))
    outputs = []
    for start, length in zip(packed.starts, packed.lengths, strict=True):
        inputs = {"input_ids": ids[:, start : start + length]}
        if getattr(encoder.config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = types[:, start : start + length]
        outputs.append(encoder.transformer(**inputs).last_hidden_state[0])
    return torch.cat(outputs)


def gradients(encoder, hidden):
    direction = torch.randn(hidden.shape, generator=torch.Generator().manual_seed(1)).to(hidden)
    encoder.zero_grad()
    hidden.backward(direction)
    return {name: weight.grad for name, weight in encoder.named_parameters() if weight.grad is not None}


def worst_token_error(found, expected):
    return ((found.float() - expected).norm(dim=-1) / expected.norm(dim=-1)).max().item()


def assert_same_gradients(found, expected, tolerance):
    assert found.keys() == expected.keys()
    for name, gradient in expected.items():
        # Softmax ignores a shift, so a key's bias can have a gradient of zero: measure it on its weight's scale.
        scale = expected[re.sub(r"(key|k_lin|pos_key_proj)\.bias", r"\1.weight", name)].norm()
        assert (found[name].float() - gradient).norm() <= tolerance * scale, name
