"""A home that trained `large`, on a machine whose GPU has since become unusable."""

import pytest

from notescore_core.errors import InputError
from notescore_core.exam.home import Home
from notescore_pipeline.defs.resources import Lineage
from notescore_pipeline.recipe_files import resolve_recipe, save_recipe, stored_recipe_file
from notescore_pipeline.runner.refresh import refresh
from tests.lineage.helpers import notescore, small_exam


def test_neither_run_nor_the_refresh_starts_it_on_the_cpu(machine, tmp_path, capsys):
    machine("H100")
    exam = small_exam(tmp_path / "exam")
    home = Home.open(exam)
    save_recipe(resolve_recipe(home), stored_recipe_file(home))
    machine("H100", driver=12_040)

    assert notescore("run", exam) == 2
    assert "allow_cpu" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"can take days.*driver is for CUDA 12\.4"):
        refresh.execute_in_process(resources={"lineage": Lineage(exam=str(exam))})
    assert resolve_recipe(home).name == "large"
