import shutil

import numpy as np
import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal
from safetensors.torch import load_file, save_file

from notescore_core.errors import InputError, TrainingError
from notescore_core.exam.exam import PAIR
from notescore_core.exam.identity import Feature
from notescore_core.model.integrity import seal
from notescore_core.model.onnx.export import export_graph
from notescore_core.model.packed import Packed
from notescore_core.model.span_model import SpanModel
from notescore_core.model.token_table import tokenize_notes
from notescore_core.model.windows import windows
from notescore_core.scoring.decoding import decode
from notescore_core.scoring.gpu_runtime import GpuRuntime
from notescore_core.scoring.predictor import Predictor
from tests.scoring.graphs import assert_close_but_rounded, assert_runtimes_agree, int8_predictor
from tests.scoring.models import TEXTS, notes_of, save_model


@pytest.fixture(scope="module", params=["checklist", "pair"])
def folder(request, encoder, tmp_path_factory):
    folder = save_model(encoder, tmp_path_factory.mktemp("model"), request.param)
    export_graph(folder, folder)
    return folder


@pytest.fixture(scope="module")
def notes(tokenizer):
    return tokenize_notes(tokenizer, notes_of())


def test_scores_are_the_models_output_for_that_token_and_feature(folder, notes):
    model, note = SpanModel.load(folder), notes[-1]
    feature = model.card.features[1]
    beside, output = (model.tokenizer.encode(feature.wording), 0) if model.card.head == "pair" else (None, 1)
    with torch.no_grad():
        pieces = [
            model(Packed.of([each]))[each.own, output] for each in windows(model.tokenizer, note.ids, 512, beside)
        ]
    scores = Predictor.load(folder, "cpu").scores(notes, floor=0).filter(note_key=note.key, feature_key=feature.key)
    assert len(pieces) > 1
    assert np.allclose(scores["probability"], torch.cat(pieces).sigmoid(), atol=2e-5)
    assert np.array_equal(scores.select("start", "end"), note.offsets)


def test_onnx_equals_torch(folder, notes):
    assert_runtimes_agree(folder, notes)


def test_int8_is_close_to_float32_but_not_the_same(folder, notes, tmp_path):
    assert_close_but_rounded(Predictor.load(folder, "cpu"), int8_predictor(folder, notes, tmp_path), notes)


@pytest.mark.parametrize("runtime", ["int8", "cpu", "torch"])
def test_a_notes_scores_do_not_depend_on_its_batch(folder, notes, runtime, tmp_path):
    predictor = int8_predictor(folder, notes, tmp_path) if runtime == "int8" else Predictor.load(folder, runtime)
    alone = pl.concat(predictor.scores([note], floor=0) for note in notes)
    rounding = 5e-3 if torch.cuda.is_available() else 1e-5
    together = predictor.scores(notes[::-1], floor=0)
    assert_frame_equal(alone, together, check_row_order=False, abs_tol=rounding * (runtime == "torch"), rel_tol=0)


def test_spans_are_found_past_token_512(folder, notes):
    long = notes[-1]
    spans = decode(Predictor.load(folder).scores([long]), 0.3)["spans"].explode().drop_nulls().to_numpy()
    assert spans[:, 0].max() > long.offsets[600, 0]


@pytest.mark.parametrize("runtime", ["cpu", "torch"])
def test_every_pair_keeps_its_top_token_and_empty_notes_have_none(folder, tokenizer, runtime):
    notes, done = tokenize_notes(tokenizer, notes_of([*TEXTS, "", " \r\n"])), []
    predictor = Predictor.load(folder, runtime)
    tops = predictor.scores(notes, floor=0).group_by(PAIR).agg(pl.col("probability").max())
    scores = predictor.scores(notes, floor=1.0, progress=done.append)
    assert_frame_equal(scores.select(tops.columns), tops, check_row_order=False)
    assert (scores.height, sum(done)) == (6 * 3 + 2 * 1, 10)


def test_only_the_pair_head_takes_a_new_feature_however_long(folder, notes):
    predictor, new = Predictor.load(folder), Feature("1", "chest pain " * 600)
    if predictor.card.head == "pair":
        assert predictor.scores(notes[:1], [new])["feature_key"].unique().to_list() == [new.key]
    else:
        with pytest.raises(InputError, match="not trained on"):
            predictor.scores(notes[:1], [new])


@pytest.fixture(scope="module")
def sealed(tiny_bert, tmp_path_factory):
    folder = save_model(tiny_bert, tmp_path_factory.mktemp("sealed"))
    export_graph(folder, folder)
    seal(folder)
    return folder


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("runtime", ["cpu", "torch"])
def test_an_output_that_is_not_a_number_never_passes_as_not_found(sealed, tmp_path, runtime):
    folder = shutil.copytree(sealed, tmp_path / "model", ignore=shutil.ignore_patterns("checksums.json"))
    head, data = folder / "head.safetensors", folder / "model.onnx.data"
    weights = load_file(head)
    exported = weights["weight"].T.numpy().tobytes()
    data.write_bytes(data.read_bytes().replace(exported, b"\xff" * len(exported)))
    save_file({name: weight * torch.nan for name, weight in weights.items()}, head)
    predictor = Predictor.load(folder, runtime)
    with pytest.raises(TrainingError, match="not a number"):
        predictor.scores(tokenize_notes(predictor.tokenizer, notes_of()))


def test_a_failing_gpu_leaves_the_job_to_onnx_and_cpu_never_asks_for_one(sealed, tiny_bert, tmp_path, monkeypatch):
    def fail(runtime):
        asked.append(runtime)
        raise torch.OutOfMemoryError("CUDA out of memory.")

    asked, notes = [], tokenize_notes(Predictor.load(sealed, "cpu").tokenizer, notes_of())
    monkeypatch.setattr("notescore_core.scoring.predictor.gpu_count", lambda: 1)
    monkeypatch.setattr(GpuRuntime, "_on_gpu", fail)
    assert Predictor.load(save_model(tiny_bert, tmp_path), "cpu").scores(notes).height and not asked
    by_onnx = Predictor.load(sealed, "cpu").scores(notes)
    assert_frame_equal(Predictor.load(sealed, "auto").scores(notes), by_onnx, check_exact=True)
    assert len(asked) == 1


RUNTIME_OF = {"model.onnx": "cpu", "model.onnx.data": "cpu", "model.safetensors": "torch", "head.safetensors": "torch"}


@pytest.mark.parametrize("name", [*RUNTIME_OF, "card.json", "config.json", "tokenizer.json", "checksums.json"])
def test_a_file_cut_short_is_named(sealed, tmp_path, name, capfd):
    path = shutil.copytree(sealed, tmp_path / "model") / name
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    if name in ("model.onnx", "model.safetensors", "head.safetensors"):  # as in a folder from before checksums
        path.with_name("checksums.json").unlink()
    with pytest.raises(InputError, match=f"{name} is damaged"):
        Predictor.load(path.parent, RUNTIME_OF.get(name, "torch"))
    assert not capfd.readouterr().err


@pytest.mark.parametrize("name", RUNTIME_OF)
def test_one_changed_bit_in_the_weights_is_noticed(sealed, tmp_path, name):
    path = shutil.copytree(sealed, tmp_path / "model") / name
    content = bytearray(path.read_bytes())
    content[-10] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match=f"{name} is damaged"):
        Predictor.load(path.parent, RUNTIME_OF[name])
