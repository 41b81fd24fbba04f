"""What a GPU's precision does to an encoder, tried on the CPU."""

import copy

import pytest
import torch
from transformers import ModernBertConfig, PreTrainedModel

from notescore_core.model import encoder as encoders
from notescore_core.model.device import inference_dtype
from tests.encoders import SHAPE
from tests.model.parity import CONFIGS, random_batch, random_encoder, worst_token_error

CPU = torch.device("cpu")


def frozen_as_on_a_gpu(encoder, capability, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    monkeypatch.setattr(encoders, "inference_dtype", lambda _, kind: inference_dtype(torch.device("cuda"), kind))
    return copy.deepcopy(encoder).freeze(CPU)


@pytest.mark.parametrize(("capability", "dtype"), [((8, 0), torch.bfloat16), ((7, 5), torch.float32)])
@torch.no_grad()
def test_residuals_beyond_float16_do_not_overflow(capability, dtype, monkeypatch):
    special = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"], 0)
    encoder, batch = random_encoder(ModernBertConfig(vocab_size=400, **SHAPE, **special)), random_batch([40, 9])
    encoder.transformer.layers[0].mlp.Wo.weight[0] *= 100_000
    assert copy.deepcopy(encoder).half()(batch).isnan().any()

    frozen = frozen_as_on_a_gpu(encoder, capability, monkeypatch)

    assert frozen(batch).dtype == dtype
    assert worst_token_error(frozen(batch), encoder(batch)) < 0.05
    assert {buffer.dtype for buffer in frozen.buffers()} == {torch.float32}


@pytest.mark.parametrize("kind", CONFIGS)
def test_bert_and_deberta_score_in_float16(kind, monkeypatch):
    frozen = frozen_as_on_a_gpu(random_encoder(CONFIGS[kind]()), (7, 5), monkeypatch)
    assert {weight.dtype for weight in frozen.parameters()} == {torch.float16}


def test_transformers_is_not_let_fetch_kernels(tiny_bert, monkeypatch):
    asked = []
    monkeypatch.setattr(PreTrainedModel, "set_use_kernels", lambda model, wanted, *_: asked.append(wanted))
    encoders.load_encoder(tiny_bert)
    assert asked == [False]
