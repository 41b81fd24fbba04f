import os
from pathlib import Path

import pytest
from hypothesis import settings

# The suite runs one worker a core, and subprocesses inherit this.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.pop("NOTESCORE_HOME", None)
os.environ.pop("NOTESCORE_MLFLOW_URI", None)

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    from tests import encoders

    folder = tmp_path_factory.mktemp("tiny-bert")
    encoders.tiny_bert(folder)
    return folder


@pytest.fixture(scope="session", autouse=True)
def tiny_live_encoder(tiny_bert):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NOTESCORE_LIVE_ENCODER", str(tiny_bert))
        yield


@pytest.fixture(scope="session")
def tiny_deberta(tmp_path_factory):
    from tests import encoders

    folder = tmp_path_factory.mktemp("tiny-deberta")
    encoders.tiny_deberta(folder)
    return folder


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public corpora are not beside the checkout")
    return folder
