import json
import shutil

import huggingface_hub
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import (
    AutoModel,
    AutoModelForMaskedLM,
    DistilBertConfig,
    GPT2Config,
    ModernBertConfig,
    RobertaConfig,
)

from notescore_core.errors import InputError
from notescore_core.exam.identity import Feature
from notescore_core.model.encoder import load_encoder
from notescore_core.model.masked_model import MaskedModel, save_plain
from notescore_core.model.source import encoder_folder
from notescore_core.model.span_model import START_BIAS, SpanModel
from notescore_core.model.tokens import NoteTokenizer
from tests.encoders import SHAPE, deberta_config
from tests.model.parity import CONFIGS, random_batch, stock_hidden

FEVER, COUGH, RASH = (Feature("1", text) for text in ("Fever", "Cough", "Rash"))
BATCH = random_batch([12, 5])


def test_a_published_deberta_loads_quietly_in_float32_with_its_vocabulary_head(tiny_deberta, capfd, caplog):
    model = MaskedModel.start(tiny_deberta)
    stored = torch.load(tiny_deberta / "pytorch_model.bin")
    assert {weight.dtype for weight in model.parameters()} == {torch.float32}
    assert torch.equal(model.head.dense.weight, stored["lm_predictions.lm_head.dense.weight"].float())
    assert capfd.readouterr() == ("", "")
    assert not caplog.records


@pytest.mark.parametrize(
    "config",
    [
        CONFIGS["bert"](),
        deberta_config(legacy=True),
        deberta_config(legacy=False),
        RobertaConfig(vocab_size=400, type_vocab_size=1, **SHAPE),
        DistilBertConfig(vocab_size=400, dim=32, n_layers=2, n_heads=2, hidden_dim=64),
        ModernBertConfig(vocab_size=60000, **SHAPE),
    ],
    ids=lambda config: config.model_type,
)
def test_masked_logits_match_transformers(config, tiny_bert, tmp_path):
    torch.manual_seed(0)
    stock = AutoModelForMaskedLM.from_config(config).eval()
    with torch.no_grad():
        for weight in stock.parameters():
            weight += 0.1 * torch.randn_like(weight)
    stock.save_pretrained(tmp_path)
    NoteTokenizer.from_encoder(tiny_bert).save(tmp_path)
    batch, positions = random_batch([12]), np.array([3, 0, 11])
    batch.types[:] = 0
    expected = stock(torch.tensor(batch.ids)[None]).logits[0, positions]
    torch.testing.assert_close(MaskedModel.start(tmp_path).eval()(batch, positions), expected, atol=1e-4, rtol=1e-4)


def test_a_fresh_vocabulary_head_is_tied_and_survives_saving(tiny_bert, tmp_path):
    model, positions = MaskedModel.start(tiny_bert).eval(), np.array([1, 13])
    assert torch.equal(model.head.dense.weight, torch.eye(len(model.head.dense.weight)))
    model(BATCH, positions).logsumexp(-1).sum().backward()
    assert all(weight.grad is not None for weight in model.parameters())
    assert model.encoder.transformer.get_input_embeddings().weight.grad[-1].any()  # a word that the batch lacks
    torch.optim.SGD(model.parameters(), 0.1).step()
    model.save(tmp_path)
    assert torch.equal(MaskedModel.start(tmp_path).eval()(BATCH, positions), model(BATCH, positions))


def test_the_plain_copy_is_the_same_encoder(tiny_deberta, tmp_path):
    save_plain(tiny_deberta, tmp_path)
    copied, original = (SpanModel.start(each, "pair", [], 64).eval() for each in (tmp_path, tiny_deberta))
    assert torch.equal(copied.encoder(BATCH), original.encoder(BATCH))
    assert copied.tokenizer.encode("Chest pain.").tolist() == original.tokenizer.encode("Chest pain.").tolist()


def test_a_span_model_reloads_here_and_in_transformers(tiny_deberta, tmp_path):
    model = SpanModel.start(tiny_deberta, "checklist", [FEVER, COUGH], 128).eval()
    model.save(tmp_path)
    loaded = SpanModel.load(tmp_path)
    assert (loaded.card, loaded.fresh) == (model.card, [])
    assert torch.equal(loaded(BATCH), model(BATCH))
    torch.testing.assert_close(loaded.freeze(torch.device("cpu"))(BATCH), model(BATCH))
    loaded.encoder.transformer, report = AutoModel.from_pretrained(tmp_path, output_loading_info=True)
    assert not any(report.values())
    torch.testing.assert_close(stock_hidden(loaded.encoder, BATCH), model.encoder(BATCH))


def test_outputs_are_inherited_by_feature_and_only_within_a_head(tiny_bert, tmp_path):
    earlier = SpanModel.start(tiny_bert, "checklist", [FEVER, COUGH], 128).eval()
    torch.nn.init.normal_(earlier.head.bias)
    earlier.save(tmp_path)
    later = SpanModel.start(tmp_path, "checklist", [COUGH, RASH, Feature("2", "Fever"), FEVER], 128).eval()
    assert later.fresh == [1, 2]
    assert later.head.bias[later.fresh].tolist() == [START_BIAS] * 2
    torch.testing.assert_close(later(BATCH)[:, [3, 0]], earlier(BATCH))
    assert SpanModel.start(tmp_path, "pair", [FEVER], 128).fresh == [0]


def test_max_tokens_beyond_the_encoder_is_refused(tiny_bert):
    with pytest.raises(InputError, match=r"513.*512"):
        SpanModel.start(tiny_bert, "pair", [], 513)


def _drop_a_weight(folder):
    weights = load_file(folder / "model.safetensors")
    del weights["encoder.layer.1.output.dense.weight"]
    save_file(weights, folder / "model.safetensors")


def _change_the_shape(folder):
    config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    (folder / "config.json").write_text(json.dumps(config | {"intermediate_size": 48}), encoding="utf-8")


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (_drop_a_weight, "layer.1.output.dense.weight"),
        (_change_the_shape, "misshapen"),
        (lambda folder: (folder / "model.safetensors").unlink(), "model.safetensors"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut short"), "header"),
        (lambda folder: (folder / "config.json").unlink(), "config.json"),
        (lambda folder: GPT2Config().save_pretrained(folder), "not a BERT-style encoder"),
        (shutil.rmtree, "no such folder"),
    ],
)
def test_an_unusable_encoder_is_refused_with_its_cause(damage, reason, tiny_bert, tmp_path):
    folder = shutil.copytree(tiny_bert, tmp_path / "encoder")
    damage(folder)
    with pytest.raises(InputError, match=reason):
        load_encoder(folder)


def test_the_network_is_used_only_for_an_encoder_that_the_cache_lacks(tiny_bert, tmp_path, monkeypatch):
    repository = tmp_path / "models--someone--encoder"
    snapshot = shutil.copytree(tiny_bert, repository / "snapshots" / ("a" * 40))
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(snapshot.name, encoding="utf-8")

    def offline(*_, **__):
        raise ConnectionError("no network")

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", offline)
    assert encoder_folder("someone/encoder") == snapshot
    (snapshot / "model.safetensors").unlink()
    with pytest.raises(InputError, match=r"someone/encoder.*no network"):
        encoder_folder("someone/encoder")
