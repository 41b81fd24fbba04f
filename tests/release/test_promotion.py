import getpass
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import polars as pl
import pytest
import typer
from mlflow import MlflowClient
from typer.testing import CliRunner

from notescore_core import Scorer
from notescore_core.errors import InputError, NotescoreError
from notescore_core.exam.home import Home
from notescore_core.parquet import read_table
from notescore_pipeline.cli.export import export
from notescore_pipeline.cli.promote import promote
from notescore_pipeline.cli.rollback import rollback
from notescore_pipeline.registry.exports import resolve_folder
from notescore_pipeline.registry.promotion import consider, decided
from notescore_pipeline.registry.tracking import Tracker
from notescore_pipeline.registry.versions import Registry
from tests.release import made_up

app = typer.Typer()
for each in promote, rollback, export:
    app.command()(each)


def command(home, name, *arguments):
    result = CliRunner().invoke(app, [name, str(home.exam_folder), *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output


def champion(home):
    return Registry(home).resolve().version


def scores(home, exam, ref="champion"):
    return Scorer.load(Registry(home).resolve(ref).folder).score(exam.notes.head(6))


def move_alias_in_mlflow(home, version):
    Tracker(home).client.set_registered_model_alias("notescore", "champion", version)


def test_better_is_promoted_worse_is_refused_and_rollback_restores_the_scores(home, exam, register):
    assert consider(home, register(0.05)).promoted
    first = scores(home, exam)
    assert consider(home, register(0.03)).promoted
    assert not scores(home, exam).equals(first)

    worse = consider(home, register(0.1))
    one_case = made_up.predictions(exam, made_up.misses(exam, 0.3, ["1"]))
    worse_on_a_case = consider(home, register(out_of_fold=one_case))
    assert (worse.outcome, worse_on_a_case.outcome, champion(home)) == ("refused", "refused", "2")
    assert any("case 1" in reason for reason in worse_on_a_case.reasons)
    assert decided(home, "3") == worse
    assert worse.figures["champion"]["challenger_f1"] < worse.figures["champion"]["rival_f1"]

    command(home, "rollback")
    assert scores(home, exam).equals(first)
    assert consider(home, "2").outcome == "rolled back"
    assert champion(home) == "1"


def test_rollback_goes_further_back_each_time_and_follows_the_alias(home, register):
    consider(home, register(0.05))
    consider(home, register(0.04))
    move_alias_in_mlflow(home, register(0.5))
    assert champion(home) == "3"
    assert not Registry(home).resolve().draft
    for expected in "2", "1":
        command(home, "rollback")
        assert champion(home) == expected
    with pytest.raises(InputError, match="no earlier champion"):
        command(home, "rollback")

    Tracker(home).client.delete_registered_model_alias("notescore", "champion")
    assert Registry(home).resolve().draft
    command(home, "rollback")
    assert champion(home) == "1"


def test_a_champion_made_in_mlflow_sets_the_bar_and_is_never_pruned(home, register):
    move_alias_in_mlflow(home, register(0.0))
    command(home, "promote", register(0.5), "--force", "--reason", "smaller")
    decision = consider(home, register(0.1))
    assert len(decision.reasons) == 1
    assert "best earlier champion, version 1" in decision.reasons[0]

    for _ in range(3):
        register(0.1)
    registry = Registry(home)
    assert (registry.prune(), registry.prune()) == (["3"], [])
    assert len(list(home.root.rglob("model.safetensors"))) == 5
    assert decided(home, "3") == decision
    with pytest.raises(InputError, match=r"Version 3 has no weights.*6, 5, 4, 2, 1"):
        command(home, "promote", 3, "--force", "--reason", "why not")
    move_alias_in_mlflow(home, "3")
    with pytest.raises(InputError, match="Version 3 has no weights"):
        registry.resolve()
    command(home, "rollback")
    assert champion(home) == "2"
    assert register(key="key2") == "7"  # a pruned model may be made again


def test_force_needs_a_reason_and_records_it(home, register):
    consider(home, register(0.05))
    leaky = register(0, leakage_passed=False)
    with pytest.raises(NotescoreError, match=r"(?s)refused version 2.*leakage"):
        command(home, "promote", leaky)
    with pytest.raises(InputError, match="--reason"):
        command(home, "promote", leaky, "--force", "--reason", " ")
    assert champion(home) == "1"

    command(home, "promote", leaky, "--force", "--reason", "the leak is two blank notes")
    tags = Registry(home).get(leaky).tags
    refusal, forced = json.loads(tags["decision.001"]), json.loads(tags["decision.002"])
    assert (refusal["outcome"], tags["gate"], champion(home)) == ("refused", "forced", leaky)
    assert (forced["stated_reason"], forced["by"]) == ("the leak is two blank notes", getpass.getuser())
    assert forced["at"] >= refusal["at"]


@pytest.mark.parametrize("moved", [False, True])
def test_a_forced_promotion_that_is_cut_short_keeps_its_reason(home, register, moved):
    consider(home, register(0.05))
    version, move = register(0.5), MlflowClient.set_registered_model_alias

    def killed(*arguments):
        if moved:
            move(*arguments)
        raise SystemExit

    with mock.patch.object(MlflowClient, "set_registered_model_alias", killed):
        command_line = [version, "--force", "--reason", "smaller"]
        CliRunner().invoke(app, ["promote", str(home.exam_folder), *command_line])
    assert json.loads(Registry(home).get(version).tags["decision.001"])["stated_reason"] == "smaller"
    assert (consider(home, version).outcome, champion(home)) == (("forced", "2") if moved else ("refused", "1"))


def test_a_new_version_of_rolled_back_weights_waits_for_a_person(home, register):
    consider(home, register(0.05))
    consider(home, register(0.03))
    command(home, "rollback")
    register()
    twin = register(0.03)  # the fixture has two sets of weights, which take turns
    assert (consider(home, twin).outcome, champion(home)) == ("undecided", "1")
    command(home, "promote", twin)
    register()
    assert consider(home, register(0.03)).promoted


def test_with_few_shared_notes_promote_decides_without_force(home, exam, register):
    consider(home, register(0.05))
    version = register(out_of_fold=made_up.predictions(exam).filter(pl.col("fold") == 0))
    assert (consider(home, version).outcome, champion(home)) == ("undecided", "1")
    command(home, "promote", version)
    assert champion(home) == version


def test_until_a_model_beats_the_keywords_the_newest_one_drafts(home, register, tmp_path):
    with pytest.raises(InputError, match="no model yet"):
        Registry(home).resolve()
    assert not any(consider(home, register(0.9)).promoted for _ in range(2))
    resolved = Registry(home).resolve()
    assert (resolved.version, resolved.draft) == ("2", True)
    command(home, "export", "--out", tmp_path / "draft")
    assert resolve_folder(str(tmp_path / "draft")).draft
    for unknown in "9", "staging", "no/such/folder", "9" * 30:
        with pytest.raises(InputError, match="There is no model"):
            Registry(home).resolve(unknown)


def test_challengers_considered_at_once_leave_the_better_one_champion(home, register):
    versions = [register(0.02), register(0.06)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda version: consider(home, version), versions))
    assert champion(home) == "1"


def test_registering_links_the_weights_and_happens_once_a_key(home, exam, register, tmp_path):
    assert register(key="same") == register(key="same") == Registry(home).version_of("same") == "1"
    assert (Registry(home).resolve().folder / "model.safetensors").samefile(
        tmp_path / "release0/model/model.safetensors"
    )
    shutil.rmtree(tmp_path / "release0")
    assert scores(home, exam).height
    assert read_table(Registry(home).folder(Registry(home).get("1")) / "trained_on.parquet").height == 60


def test_pruning_spares_weights_that_an_alias_or_a_copied_version_needs(home, register):
    client = Tracker(home).client
    for _ in range(6):
        register()
    client.set_registered_model_alias("notescore", "last-term", "1")
    move_alias_in_mlflow(home, client.copy_model_version("models:/notescore/2", "notescore").version)
    assert Registry(home).prune() == ["3"]
    assert champion(home) == "7"


def test_pruning_clears_an_interrupted_registration(home, register):
    register()
    with mock.patch("mlflow.MlflowClient.create_model_version", side_effect=OSError), pytest.raises(OSError):
        register()
    registry = Registry(home)
    registry.prune()
    assert list((home.root / "mlflow" / "versions").iterdir()) == [registry.folder(registry.get("1"))]


def test_a_moved_home_scores_and_exports_a_folder_without_notes(home, exam, register, tmp_path):
    consider(home, register())
    before = scores(home, exam)
    moved = Home.open(home.exam_folder.rename(tmp_path / "moved"))
    assert scores(moved, exam).equals(before)
    assert Registry(moved).get("1").source == Registry(moved).resolve().folder.as_uri()

    out = tmp_path / "export"
    command(moved, "export", "--out", out)
    with pytest.raises(InputError, match="already holds something"):
        command(moved, "export", "--out", out)
    resolved = Registry(moved).resolve(str(out))
    assert (resolved.version, resolved.draft) == ("1", False)
    shutil.rmtree(moved.exam_folder)
    assert Scorer.load(out).score(exam.notes.head(6)).equals(before)

    content = b"".join(file.read_bytes() for file in out.rglob("*") if file.is_file())
    lines = {line for text in exam.notes["pn_history"] for line in text.splitlines() if len(line) > 30}
    assert lines and not any(line.encode() in content for line in lines)
    assert not {"report.html", "out_of_fold.parquet", "demo"} & {file.name for file in out.rglob("*")}


def test_an_export_with_any_file_cut_short_scores_the_same_or_says_that_it_is_damaged(home, exam, register, tmp_path):
    consider(home, register())
    out, refused = tmp_path / "export", set()
    command(home, "export", "--out", out)
    expected = scores(home, exam)
    for file in filter(Path.is_file, list(out.iterdir())):
        whole = file.read_bytes()
        file.write_bytes(whole[: len(whole) // 2])
        try:
            assert scores(home, exam, str(out)).equals(expected)
        except InputError as error:
            assert file.name in str(error)
            refused.add(file.name)
        file.write_bytes(whole)
    assert {"model.onnx", "tokenizer.json", "version.json"} <= refused


def test_exams_on_a_shared_store_keep_their_own_champions(home, register, exam_files, tmp_path, monkeypatch):
    monkeypatch.setenv("NOTESCORE_MLFLOW_URI", Tracker(Home.open(exam_files, tmp_path / "shared")).uri)
    consider(home, register())
    assert champion(home) == "1"
    assert not (home.root / "mlflow" / "mlflow.db").exists()
    with pytest.raises(InputError, match="no model yet"):
        Registry(Home.open(exam_files, tmp_path / "other")).resolve()
