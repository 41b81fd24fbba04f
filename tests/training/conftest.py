import pytest

from notescore_core.model.tokens import NoteTokenizer


@pytest.fixture(scope="session")
def tokenizer(tiny_bert):
    return NoteTokenizer.from_encoder(tiny_bert)
