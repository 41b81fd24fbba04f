import pytest

from notescore_core.model.tokens import NoteTokenizer


@pytest.fixture(scope="session", params=["tiny_bert", "tiny_deberta"])
def encoder(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def tokenizer(encoder):
    """WordPiece, then SentencePiece."""
    return NoteTokenizer.from_encoder(encoder)
