import shutil

import pytest

from tests.lineage.helpers import notescore, quick, small_exam


@pytest.fixture(scope="session")
def first_run(tmp_path_factory, tiny_bert):
    exam = small_exam(tmp_path_factory.mktemp("first") / "exam")
    assert notescore("run", exam, "--recipe", "demo", *quick(tiny_bert)) == 0
    return exam


@pytest.fixture
def trained(first_run, tmp_path):
    """An exam after one run. It is a copy, so that every test of it is also a test of a moved home."""
    return shutil.copytree(first_run, tmp_path / "Exam [2027]")
