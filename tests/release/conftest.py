import itertools
import shutil

import pytest

from notescore_core.demo.writer import write_demo_exam
from notescore_core.exam.home import Home
from notescore_core.exam.reader import read_exam
from tests.release import made_up


@pytest.fixture(scope="session")
def exam_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release-exam")
    write_demo_exam(folder, labelled=60, unlabelled=0)
    return folder


@pytest.fixture(scope="session")
def exam(exam_files):
    return read_exam(exam_files)


@pytest.fixture(scope="session")
def models(tmp_path_factory, tiny_bert, exam):
    """Two real scorers with random heads, which find something and disagree."""
    import torch

    from notescore_core.lineage.packaging import finish_release
    from notescore_core.model.span_model import SpanModel
    from notescore_core.model.token_table import tokenize_notes
    from notescore_core.scoring.calibration import Calibration

    folders = [tmp_path_factory.mktemp("scorer") for _ in range(2)]
    for seed, folder in enumerate(folders):
        torch.manual_seed(seed)
        model = SpanModel.start(tiny_bert, "checklist", exam.features, 256)
        torch.nn.init.constant_(model.head.bias, -1.5)
        model.save(folder)
        finish_release(folder, exam, Calibration(), tokenize_notes(model.tokenizer, exam.notes.head(3)))
    return folders


@pytest.fixture
def home(tmp_path, exam_files):
    return Home.open(shutil.copytree(exam_files, tmp_path / "Exam [2027] 100%"))


@pytest.fixture
def register(home, exam, models, tmp_path):
    """Registers a version whose out-of-fold predictions miss a `share` of what is there."""
    from notescore_pipeline.registry.versions import Registry

    numbers = itertools.count()

    def register(share=0.05, out_of_fold=None, leakage_passed=True, key=None):
        number = next(numbers)
        if out_of_fold is None:
            out_of_fold = made_up.predictions(exam, made_up.misses(exam, share))
        folder = made_up.write_release(tmp_path / f"release{number}", models[number % 2], out_of_fold, leakage_passed)
        return Registry(home).register(folder, key or f"key{number}", None)

    return register
