import pytest

from notescore_core.errors import InputError
from notescore_core.exam.home import Home
from notescore_core.files import write_json
from notescore_pipeline.recipe_files import SHIPPED, resolve_recipe, save_recipe, stored_recipe_file
from tests.lineage.helpers import notescore, read_rows, small_exam, write_rows


@pytest.fixture
def exam(tmp_path):
    return small_exam(tmp_path / "exam")


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["--set", "train.epoch=3"], "Did you mean train.epochs?"),
        (["--set", "folds=one"], "folds = 'one'"),
        (["--set", "folds"], "KEY=VALUE"),
        (["--set", "refresh.cron=nightly"], "refresh.cron"),
        (["--set", "refresh.timezone=Mars"], "refresh.timezone"),
        (["--recipe", "huge"], "paper-xxlarge"),
    ],
)
def test_a_bad_recipe_is_refused_before_anything_is_written(exam, capsys, arguments, says):
    assert notescore("run", exam, *arguments) == 2
    assert says in capsys.readouterr().err
    assert not (exam / "notescore").exists()


def test_a_bad_label_is_refused_with_its_file_and_row(exam, capsys):
    labels = read_rows(exam / "train.csv")
    labels[3] |= {"location": "['5000 5010']", "annotation": ""}
    write_rows(exam / "train.csv", labels)
    assert notescore("run", exam) == 2
    message = capsys.readouterr().err
    assert "train.csv" in message
    assert "row 5" in message
    assert not (exam / "notescore").exists()


def test_an_encoder_that_cannot_be_loaded_is_not_stored_in_the_recipe(exam, tmp_path, capsys):
    (tmp_path / "empty").mkdir()
    assert notescore("run", exam, "--set", f"encoder={tmp_path / 'empty'}") == 2
    assert "empty" in capsys.readouterr().err
    assert not stored_recipe_file(Home.open(exam)).exists()


def test_a_window_that_the_encoder_cannot_take_is_refused_before_mlm(exam, tiny_bert, capsys):
    assert notescore("run", exam, "--set", f"encoder={tiny_bert}", "--set", "max_tokens=5000") == 2
    assert "max_tokens" in capsys.readouterr().err
    assert not (exam / "notescore" / "assets" / "mlm_checkpoint").exists()


def test_an_exam_without_labels_says_how_to_get_some(exam, capsys):
    (exam / "train.csv").unlink()
    assert notescore("run", exam) == 2
    assert "notescore review" in capsys.readouterr().err


def test_a_read_only_exam_asks_for_a_home(exam, tmp_path):
    exam.chmod(0o555)
    with pytest.raises(InputError, match="--home"):
        Home.open(exam)
    assert Home.open(exam, tmp_path / "home").root.is_dir()
    exam.chmod(0o755)


def test_a_home_follows_its_exam_and_refuses_another(exam, tmp_path):
    Home.open(exam, tmp_path / "home")
    moved = exam.rename(tmp_path / "moved")
    assert Home.find(moved, tmp_path / "home")
    rubric = read_rows(moved / "features.csv")
    write_rows(moved / "features.csv", [{**row, "feature_text": f"Not {row['feature_text']}"} for row in rubric])
    with pytest.raises(InputError, match="belongs to another exam"):
        Home.find(moved, tmp_path / "home")


def test_a_home_does_not_adopt_files_that_it_might_prune(exam, tmp_path):
    (tmp_path / "mine" / "work").mkdir(parents=True)
    with pytest.raises(InputError, match="not a notescore home"):
        Home.open(exam, tmp_path / "mine")


@pytest.mark.parametrize("name", [path.stem for path in sorted(SHIPPED.glob("*.toml"))])
def test_a_stored_recipe_reads_back_the_same_and_set_changes_only_its_key(exam, name):
    home, recipe = Home.open(exam), resolve_recipe(None, name)
    save_recipe(recipe, stored_recipe_file(home))
    assert resolve_recipe(home) == recipe
    assert resolve_recipe(home, None, ["seed=7"]) == recipe.model_copy(update={"seed": 7})


def test_a_recipe_stored_in_format_1_keeps_its_meaning(exam):
    home, paper = Home.open(exam), resolve_recipe(None, "paper")
    write_json(stored_recipe_file(home), {"format": 1, "recipe": paper.model_dump(exclude={"train": {"average"}})})
    assert resolve_recipe(home) == paper


@pytest.mark.parametrize("name", ["small", "paper"])
def test_a_recipe_stored_in_format_2_makes_near_misses_unless_it_is_the_published_one(exam, name):
    home, recipe = Home.open(exam), resolve_recipe(None, name)
    stored = recipe.model_dump(exclude={"train": {"near_misses"}})
    write_json(stored_recipe_file(home), {"format": 2, "recipe": stored})
    assert resolve_recipe(home) == recipe
