import pytest

from notescore_core.exam.decisions import Decisions
from notescore_core.exam.home import Home
from tests.school.exams import sheet_of, write_exam


@pytest.fixture
def folder(tmp_path):
    return write_exam(tmp_path / "exam")


@pytest.fixture
def sheet(folder):
    return sheet_of(folder)


@pytest.fixture
def log(folder):
    return Decisions(Home.open(folder).decisions_file)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "grades [2027]"  # brackets must not be taken for a glob
