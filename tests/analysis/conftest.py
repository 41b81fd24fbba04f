import itertools

import pytest

from tests.analysis.experiments import experiment_in
from tests.release.conftest import exam, exam_files, home  # noqa: F401


@pytest.fixture
def experiment(home):  # noqa: F811
    keys = map(str, itertools.count())
    return lambda predictions, **settings: experiment_in(home, predictions, next(keys), **settings)
