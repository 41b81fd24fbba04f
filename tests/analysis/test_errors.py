import subprocess
import sys

import polars as pl
import pytest

from notescore_core.errors import InputError
from notescore_core.exam.decisions import Mark
from notescore_core.exam.exam import PAIR
from notescore_core.scoring.live.embeddings import Embeddings
from notescore_pipeline.analysis import errors
from tests.analysis.experiments import awkward_experiment
from tests.release.made_up import misses, predictions
from tests.school.exams import NOTES, SCRIPT, decide, files_of, notescore, read_table, write_exam


def test_the_table_has_ids_words_and_marks_and_its_file_keeps_text_as_text(tmp_path):
    folder, out = write_exam(tmp_path / "exam"), tmp_path / "errors.csv"
    home = awkward_experiment(folder)
    decide(home.log, home.read_exam(), "2", "2", "only")
    table = errors(folder)
    rows = table["pn_num", "feature_num", "kind", "mark_evidence", "model_evidence", "review_found"].rows()
    assert sorted(rows[:3]) == [
        ("1", "2", "missed", "passing out", "", None),
        ("2", "2", "extra", "", "only", True),
        ("5", "1", "extra", "", "chest pain", None),
    ]
    assert rows[3:] == [("3", "3", "words", "fever", f'=HYPERLINK("x") {SCRIPT}', None)]
    assert table.filter(pn_num="1")["pn_history", "mark_location"].row(0) == (NOTES[0][2], "44 55")

    for _ in range(2):
        assert "differs from 4 marks" in notescore("errors", folder, "e1", "--out", out).stdout
    written = read_table(out)[-1]
    assert all(written[name].startswith("'=") for name in ("feature_text", "model_evidence", "pn_history"))
    assert sys.platform == "win32" or not out.stat().st_mode & 0o077
    for name, message in ("train.csv", "not a table of errors"), ("errors.xlsx", "not a CSV file"):
        with pytest.raises(InputError, match=message):
            notescore("errors", folder, "--out", folder / name)


def test_wrong_marks_come_before_the_misses_of_a_model_that_is_as_sure_of_both(home, exam, experiment):
    missed = misses(exam, 0.1)
    experiment(predictions(exam, missed))
    slips = pl.DataFrame(sorted(misses(exam, 0.13) - missed), PAIR, orient="row")
    home.log.add_all([(note, Mark(item, False, [])) for note, item in slips.rows()], "blind", "Ada", None)
    ranked = errors(home.exam_folder)
    assert ranked.height == slips.height + len(missed)
    assert (ranked.head(slips.height)["kind"] == "extra").mean() > 0.7  # by chance, under a quarter


def test_with_no_live_encoder_the_model_ranks_alone(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("NOTESCORE_LIVE_ENCODER", str(tmp_path / "missing"))
    awkward_experiment(folder := write_exam(tmp_path / "exam"))
    assert errors(folder)["confidence"].to_list() == [0.99, 0.6, 0.55, 0.8]
    assert "by the model alone" in capsys.readouterr().err


def test_ranking_the_marked_notes_keeps_the_embeddings_of_the_others(tmp_path):
    home = awkward_experiment(write_exam(tmp_path / "exam", [*NOTES, ("6", "A", "an unmarked note", "Di", "south")]))
    Embeddings.of(home.read_exam(), home.root)
    before = files_of(home.root / "live")
    errors(home.exam_folder)
    assert files_of(home.root / "live") == before


def test_the_commands_import_no_torch(tmp_path):
    awkward_experiment(folder := write_exam(tmp_path / "exam"))
    code = (
        "import sys; from notescore_pipeline.cli import app\n"
        "for name, *rest in [['experiments'], ['compare', 'e1', 'e1'], ['errors']]:\n"
        "    app([name, sys.argv[1], *rest], standalone_mode=False)\n"
        "assert not {'torch', 'dagster', 'mlflow'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code, folder], check=True)


def test_a_model_without_errors_gives_an_empty_table_and_nothing_to_recheck(home, exam, experiment, tmp_path):
    experiment(predictions(exam))
    assert "differs from 0 marks" in notescore("errors", home.exam_folder, "--out", tmp_path / "errors.csv").stdout
    with pytest.raises(InputError, match="nothing to recheck"):
        notescore("review", home.exam_folder, "--recheck", 5)
