import inspect
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

from benchmarks.serving import post, read_items, same_items, served
from notescore_core.exam.home import Home
from notescore_pipeline.cli.score import score
from notescore_pipeline.registry.promotion import consider
from notescore_pipeline.registry.tracking import Tracker
from notescore_pipeline.registry.versions import Registry
from tests.release import made_up

COLUMNS = ["pn_num", "case_num", "pn_history"]
# A machine that installed only the model's requirements has none of these.
ABSENT = ["dagster", "notescore_pipeline", "onnx", "rapidfuzz", "safetensors", "torch", "transformers"]


@pytest.fixture(scope="module")
def released(tmp_path_factory, exam_files, exam, models):
    """A home with a champion, and without the labels that `score` would put before the model's answers."""
    folder = tmp_path_factory.mktemp("served")
    home = Home.open(shutil.copytree(exam_files, folder / "my exam"))
    release = made_up.write_release(folder / "release", models[0], made_up.predictions(exam))
    assert consider(home, Registry(home).register(release, "key", None)).promoted
    (home.exam_folder / "train.csv").unlink()
    return home


@pytest.fixture(scope="module")
def items(released, tmp_path_factory):
    out = tmp_path_factory.mktemp("scores")
    score(released.exam_folder, out, no_reports=True)
    items = read_items(out)
    assert 0 < items["found"].mean() < 1
    return items


@pytest.fixture(scope="module")
def port(released, tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere")
    (folder / "sitecustomize.py").write_text(f"import sys\nsys.modules.update(dict.fromkeys({ABSENT}))")
    variables = {"MLFLOW_TRACKING_URI": Tracker(released).uri, "PYTHONPATH": str(folder)}
    with served("models:/notescore@champion", folder, **variables) as port:
        yield port


def test_concurrent_clients_get_the_command_lines_answers(port, exam, items):
    notes = exam.notes.select(COLUMNS).head(24).to_dicts()
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda note: post(port, {"dataframe_records": [note]}), notes))
    for note, (status, answer) in zip(notes, replies, strict=True):
        assert status == 200, answer
        assert same_items(answer, items.filter(pn_num=note["pn_num"]))
    assert not same_items(replies[0][1], items.filter(pn_num="3"))


def test_csv_numeric_ids_and_no_ids_give_the_same_answers(port, exam, items):
    notes = exam.notes.select(COLUMNS).head(3)
    expected = items.join(notes, on="pn_num", how="semi")
    numeric = notes.with_columns(pl.col("pn_num", "case_num").cast(int))
    for request in (
        (notes.write_csv(), "text/csv"),
        ({"dataframe_split": {"columns": COLUMNS, "data": numeric.rows()}},),
        ({"dataframe_records": notes.drop("pn_num").to_dicts()},),
    ):
        status, answer = post(port, *request)
        assert status == 200, answer
        assert same_items(answer, expected)


def records(*changes):
    notes = [{"pn_num": i, "case_num": "0", "pn_history": "toe pain", **change} for i, change in enumerate(changes)]
    return {"dataframe_records": notes}


def test_a_missing_note_earns_nothing_and_is_flagged(port):
    status, answer = post(port, records({"pn_history": None}, {"pn_history": ""}))
    assert status == 200
    assert {(item["found"], item["needs_review"]) for item in answer} == {(False, True)}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("{not json", "JSON"),
        ({"dataframe_records": [{"case_num": "0"}]}, "missing inputs.*pn_history"),
        (records({"case_num": "77"}), "case.*77"),
        (records({"case_num": None}), "case.*blank"),
        (records({"pn_history": {"text": "toe pain"}}), "pn_history is a dict"),
        (records({"pn_history": "half a character \ud83d"}), "surrogates"),
        (records({"pn_num": [1, 2]}), "pn_num is a list"),
        (records({"pn_num": 1.1}), "pn_num is a float"),
        (records({}, {"pn_num": 0, "pn_history": "another"}), "another text"),
        (records({"pn_history": "x" * 30_001}), "30,001 characters"),
        (records(*[{}] * 257), "too large: 257 notes"),
        (records(*[{"pn_history": "x" * 30_000}] * 9), "too large.*270,000 characters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_why_and_the_server_stays_up(port, body, cause):
    status, message = post(port, body)
    assert status == 400, message
    assert re.search(cause, re.sub(r"Failed to predict data '.*?nError", "", message)), message  # less MLflow's echo
    assert post(port, records({}))[0] == 200


def test_the_model_loads_in_python_and_carries_what_it_needs(released, items, monkeypatch):
    import mlflow.pyfunc

    monkeypatch.setattr("sys.path", list(sys.path))  # MLflow puts the model's code on it
    folder = Registry(released).resolve().folder
    model = mlflow.pyfunc.load_model(str(folder))
    notes = pd.read_csv(released.exam_folder / "patient_notes.csv")
    answer = model.predict(notes)
    assert same_items(answer.to_dict("records"), items)
    assert list(answer.columns) == model.metadata.get_output_schema().input_names()
    assert len(model.predict(model.input_example)) == 8
    assert len(model.predict(pd.concat([notes.drop(columns="pn_num")] * 5))) == 5 * items.height  # no limit here

    requirements = (folder / "requirements.txt").read_text().split()
    assert all(re.fullmatch(r"[a-z]+==[\w.]+", line) for line in requirements)
    assert not {line.partition("==")[0] for line in requirements} & {"notescore", *ABSENT}
    assert not [file for file in folder.rglob("*") if file.suffix in (".pkl", ".pt", ".bin", ".lock")]
    assert not list(folder.rglob("pyproject.toml"))


def test_two_versions_in_one_process_each_run_their_own_code(home, register, monkeypatch):
    import mlflow.pyfunc

    monkeypatch.setattr("sys.path", list(sys.path))
    for folder in [Registry(home).resolve(register()).folder for _ in range(2)]:
        scorer = mlflow.pyfunc.load_model(str(folder)).unwrap_python_model().scorer
        assert Path(inspect.getfile(type(scorer))).is_relative_to(folder)
