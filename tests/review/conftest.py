import pytest

from tests.school.conftest import folder, log, out, sheet  # noqa: F401


@pytest.fixture
def live_encoder(tiny_bert, monkeypatch):
    monkeypatch.setenv("NOTESCORE_LIVE_ENCODER", str(tiny_bert))
