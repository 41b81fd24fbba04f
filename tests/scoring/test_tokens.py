import pickle
import shutil

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from tokenizers import ByteLevelBPETokenizer, Tokenizer

from notescore_core.errors import InputError
from notescore_core.model.token_table import from_table, to_table, tokenize_notes
from notescore_core.model.tokens import NoteTokenizer, token_labels
from notescore_core.model.windows import windows
from notescore_core.scoring.decoding import SCORES, decode
from tests.scoring.models import notes_of

WORDS = ["chest", "pain", "20yoF", "(2-3", "5/10,", "é", "naïve", "😀", "½", "…", "37°C", "痛み", "[SEP]", "ﬁt", "Zq"]
GAPS = [" ", "  ", "\r\n", " \r\n\r\n", "\t", "\u00a0"]


def tokenized(tokenizer, text):
    return tokenizer.tokenize(["note"], ["1"], [text])[0]


def decoded(note, labels):
    start, end = note.offsets.T
    columns = ["note", "feature", np.arange(len(labels)), start, end, labels.astype(np.float32)]
    scores = pl.DataFrame(dict(zip(SCORES, columns, strict=True))).cast(SCORES)
    return [tuple(span) for span in decode(scores.sample(fraction=1, shuffle=True, seed=0), 0.5)["spans"][0]]


@given(st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from(GAPS), st.booleans()), min_size=1, max_size=12))
@example([("😀", "\r\n", True), ("pain", "\r\n", False), ("é", "\r\n", True), ("½", " ", True)])
def test_gold_spans_survive_the_trip_through_token_labels(tokenizer, words):
    text, gold, open_span = "", [], False
    for word, gap, marked in words:
        if marked:
            gold.append((gold.pop()[0] if open_span else len(text), len(text) + len(word)))
        text, open_span = text + word + gap, marked
    note = tokenized(tokenizer, text)
    assert decoded(note, token_labels(note.offsets, gold)) == gold


@given(st.lists(st.sampled_from(WORDS + GAPS), max_size=20), st.integers(0, 2**32))
def test_any_tokens_decode_to_disjoint_spans_without_whitespace_at_their_edges(tokenizer, parts, seed):
    note = tokenized(tokenizer, "".join(parts) + "pain")
    labels = np.random.default_rng(seed).random(len(note.ids)) < 0.5
    spans = decoded(note, labels)
    assert all(note.text[start:end] == note.text[start:end].strip() != "" for start, end in spans)
    assert (np.diff(np.ravel(spans)) > 0).all()
    assert token_labels(note.offsets, spans)[labels & (np.diff(note.offsets)[:, 0] > 0)].all()


def test_special_tokens_typed_into_a_note_stay_text(tokenizer, tmp_path):
    tokenizer.save(tmp_path)
    for copy in tokenizer, NoteTokenizer.load(tmp_path), pickle.loads(pickle.dumps(tokenizer)):
        assert not set(tokenized(copy, "pain [SEP] a[MASK] [CLS][PAD]").ids) & {
            tokenizer.mask_id,
            tokenizer.single.ids[0],
            tokenizer.single.ids[-1],
        }
        assert copy.mask_id == tokenizer.mask_id


def test_the_encoder_gets_the_input_that_transformers_would_give_it(encoder, tokenizer):
    from transformers import AutoTokenizer

    text, wording = "He felt like passing out.\r\nNo fever", "Lightheaded"
    for beside in None, wording:
        expected = AutoTokenizer.from_pretrained(encoder)(text, beside, return_token_type_ids=True)
        (window,) = windows(tokenizer, tokenizer.encode(text), 512, beside and tokenizer.encode(beside))
        assert (window.ids.tolist(), window.types.tolist()) == (expected["input_ids"], expected["token_type_ids"])


@given(length=st.integers(0, 400), max_tokens=st.integers(16, 130), wording=st.none() | st.integers(0, 200))
def test_windows_fit_and_tile_the_note(tokenizer, length, max_tokens, wording):
    ids = np.arange(length) + 1000
    laid_out = windows(tokenizer, ids, max_tokens, None if wording is None else np.full(wording, 7))
    assert [token for window in laid_out for token in window.ids[window.own]] == ids.tolist()
    for window in laid_out:
        assert len(window.ids) == len(window.types) <= max_tokens
        assert (
            window.ids[window.at :][: window.stop - window.start].tolist() == ids[window.start : window.stop].tolist()
        )


def test_windows_overlap_so_that_no_token_lacks_context(tokenizer):
    _, middle, _ = windows(tokenizer, np.arange(1200), 512)
    assert min(middle.own_start - middle.start, middle.stop - middle.own_stop) >= 60


@pytest.mark.parametrize("texts", [[], [""], ["", "chest pain\r\n😀", " ", "no fever"]])
def test_the_token_table_gives_the_notes_back(tokenizer, texts):
    notes = notes_of(texts)
    before = tokenize_notes(tokenizer, notes)
    for one, other in zip(before, from_table(to_table(before), notes.reverse()), strict=True):
        assert (one.key, one.case, one.text) == (other.key, other.case, other.text)
        assert np.array_equal(one.ids, other.ids) and np.array_equal(one.offsets, other.offsets)


def test_an_encoder_without_its_tokenizer_is_refused(encoder, tmp_path):
    shutil.copy(encoder / "config.json", tmp_path)
    with pytest.raises(InputError, match="tokenizer"):
        NoteTokenizer.from_encoder(tmp_path)


def test_a_sign_in_a_word_is_a_token_of_its_own(tiny_bert):
    note = tokenized(NoteTokenizer.from_encoder(tiny_bert), "pain↑")
    assert note.offsets[-1].tolist() == [4, 5]


def test_a_byte_level_wording_is_read_as_inside_a_note():
    backend = ByteLevelBPETokenizer()
    backend.train_from_iterator(["he reports chest pain"] * 3)
    tokenizer = NoteTokenizer(Tokenizer.from_str(backend.to_str()), {})
    assert [*tokenized(tokenizer, "he reports").ids, *tokenizer.encode("chest pain")] == [
        *tokenized(tokenizer, "he reports chest pain").ids
    ]
