import shutil
from collections import Counter

import onnx_ir as ir
import pytest
from transformers import AutoConfig, AutoModel

from notescore_core import Scorer
from notescore_core.lineage import packaging
from notescore_core.lineage.packaging import finish_release
from notescore_core.model.onnx import export
from notescore_core.model.span_model import SpanModel
from notescore_core.model.token_table import tokenize_notes
from notescore_core.model.tokens import NoteTokenizer
from notescore_core.scoring import quantization
from notescore_core.scoring.calibration import Calibration
from notescore_core.scoring.predictor import Predictor
from tests.encoders import SHAPE
from tests.scoring.graphs import assert_close_but_rounded, assert_runtimes_agree, int8_predictor
from tests.scoring.models import exam_of, notes_of, save_model

FAMILIES = {
    "roberta": {"type_vocab_size": 1, "num_hidden_layers": 1},
    "mpnet": {"num_hidden_layers": 1},
    "distilbert": {"hidden_dim": 64, "num_hidden_layers": 1},
    "electra": {"embedding_size": 16, "num_hidden_layers": 1},
    "modernbert": {"local_attention": 16},  # its second layer sees only the nearest tokens
}


def fail(*_):
    raise RuntimeError("no such operator")


def notes_for(folder):
    return tokenize_notes(NoteTokenizer.load(folder), notes_of())


def operators(folder):
    return Counter(node.op_type for node in ir.load(folder / "model.onnx").graph)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_has_a_float32_and_an_int8_form(tiny_bert, tmp_path, family, capfd):
    source = shutil.copytree(tiny_bert, tmp_path / "encoder")
    options = {"vocab_size": AutoConfig.from_pretrained(source).vocab_size, "pad_token_id": 0}
    AutoModel.from_config(AutoConfig.for_model(family, **SHAPE | options | FAMILIES[family])).save_pretrained(source)
    folder = save_model(source, tmp_path / "model", "pair", max_tokens=64)
    capfd.readouterr()
    export.export_graph(folder, folder)
    assert capfd.readouterr() == ("", "")

    notes = notes_for(folder)[:3]
    assert_runtimes_agree(folder, notes)
    assert_close_but_rounded(Predictor.load(folder, "cpu"), int8_predictor(folder, notes, tmp_path / "int8"), notes)
    assert operators(tmp_path / "int8")["MatMul"] == (3 if family == "mpnet" else 1)  # its attention, and the head


@pytest.fixture(scope="module")
def exported(tiny_bert, tmp_path_factory):
    folder = save_model(tiny_bert, tmp_path_factory.mktemp("model"))
    return folder, export.export_graph(folder, tmp_path_factory.mktemp("graph")).parent


def test_another_model_of_the_same_architecture_is_not_traced_and_has_its_own_weights(exported, tmp_path, monkeypatch):
    model = SpanModel.load(exported[0])
    for weight in model.parameters():
        weight.data *= 1.2
    model.save(tmp_path)
    monkeypatch.setattr(export, "_trace", fail)
    export.export_graph(tmp_path, tmp_path)
    assert_runtimes_agree(tmp_path, notes_for(tmp_path))


def test_attention_needs_no_mask_and_no_transposing(exported):
    found = operators(exported[1])
    assert (found["Attention"], found["Transpose"], found["GreaterOrEqual"]) == (2, 0, 0)


def test_the_graph_names_no_folder_of_this_machine(exported):
    assert b"site-packages" not in (exported[1] / "model.onnx").read_bytes()


@pytest.fixture
def release(exported, tmp_path):
    def release():
        folder = shutil.copytree(exported[0], tmp_path / "model")
        figures = finish_release(folder, exam_of(), Calibration(), notes_for(folder))
        assert list(tmp_path.iterdir()) == [folder]
        assert Scorer.load(folder).predict(notes_of())["found"].any()
        return figures

    return release


@pytest.mark.parametrize(("ruined", "precision", "products"), [(0, "int8", 12), (4, "mixed", 6), (8, "float32", 0)])
def test_int8_is_released_only_as_far_as_it_keeps_character_f1(
    exported, release, tmp_path, monkeypatch, ruined, precision, products
):
    def input_ranges(*arguments, measure=quantization.input_ranges):
        ranges = measure(*arguments)
        return ranges | {name: seen._replace(mean=seen.mean + 5_000) for name, seen in list(ranges.items())[:ruined]}

    monkeypatch.setattr(quantization, "export_graph", lambda _, out: shutil.copytree(exported[1], out) / "model.onnx")
    monkeypatch.setattr(quantization, "input_ranges", input_ranges)
    monkeypatch.setattr(quantization, "TOLERANCE", 0.05)
    figures = release()
    assert (figures["precision"], operators(tmp_path / "model")["MatMulIntegerToFloat"]) == (precision, products)
    assert (figures["expected_f1_change"] < -0.05) == (precision == "float32")


def test_a_teacher_labels_many_notes_in_int8_and_keeps_its_folder(exported, monkeypatch):
    folder, notes, before = exported[0], notes_for(exported[0]), set(exported[0].iterdir())
    monkeypatch.setattr(quantization, "TOLERANCE", 0.05)
    monkeypatch.setattr(packaging, "gpu_count", lambda: 0)
    assert packaging.worth_int8(folder, 1_000) and not packaging.worth_int8(folder, 100)
    assert_close_but_rounded(Predictor.load(folder, "cpu"), packaging.int8_predictor(folder, notes), notes)
    assert set(folder.iterdir()) == before


@pytest.mark.parametrize(("fault", "reason"), [("fails", "no such operator"), ("is wrong", "differ from PyTorch's")])
def test_a_model_scores_through_torch_if_its_export(exported, release, monkeypatch, caplog, fault, reason):
    def another_graph(_):
        model = ir.load(exported[1] / "model.onnx")
        activation = next(node for node in model.graph if node.op_type == "Gelu")
        activation.op_type = "Relu"
        activation.attributes.clear()
        return model

    monkeypatch.setattr(export, "_graph", fail if fault == "fails" else another_graph)
    assert release() == {"runtime": "torch", "precision": "float32"}
    assert reason in caplog.text
