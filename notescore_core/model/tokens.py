"""Notes as token ids with character offsets. Only `NoteTokenizer.from_encoder` needs transformers."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from tokenizers import Encoding, Regex, Tokenizer, models, pre_tokenizers

from notescore_core.errors import first_line
from notescore_core.files import read_json, reading, write_json
from notescore_core.model.source import encoder_folder, unloadable

VOCABULARY_FILE = "tokenizer.json"
CONFIG_FILE = "tokenizer_config.json"
OWN_CONFIG = {"tokenizer_class": "PreTrainedTokenizerFast", "written_by": "notescore"}
SMALLEST_VOCABULARY = 32  # transformers makes up a tokenizer of special tokens alone when the files are missing
# WordPiece makes one unknown token of "23♀" or "wt↑", so that no span could hold only the age.
OWN_TOKENS = r"[\p{So}\p{Sm}]"
SENTENCE_END = re.compile(r"[.!?]\s|[\r\n]")
NOTES_PER_CALL = 256  # enough to fill the tokenizer's threads; its encodings take about 100 bytes a token


@dataclass(frozen=True, eq=False)
class TokenizedNote:
    """A note without special tokens. Offsets hold no whitespace at their edges, so a token may cover nothing."""

    key: str
    case: str  # a canonical id
    text: str
    ids: np.ndarray  # int32[L]
    offsets: np.ndarray  # int32[L, 2]

    @property
    def sentences(self) -> np.ndarray:
        """int[L]: each token's sentence, from 0. One ends after a full stop or at a line break."""
        ends = [match.end() for match in SENTENCE_END.finditer(self.text)]
        return np.unique(np.searchsorted(ends, self.offsets[:, 0], side="right"), return_inverse=True)[1]


class Template(NamedTuple):
    """An encoder's input with each text as one slot: [CLS] note [SEP] item [SEP] has `slots == (1, 3)`."""

    ids: tuple[int, ...]
    types: tuple[int, ...]
    slots: tuple[int, ...]


class NoteTokenizer:
    def __init__(self, backend: Tokenizer, special_tokens: dict[str, str]) -> None:
        backend.no_padding()
        backend.no_truncation()
        backend.encode_special_tokens = True  # "[SEP]" typed into a note is text
        self._backend = backend
        self._special_tokens = special_tokens
        self.vocab_size: int = backend.get_vocab_size()
        ids = {role: id_ for role, token in special_tokens.items() if (id_ := backend.token_to_id(token)) is not None}
        self.mask_id = ids.get("mask_token", ids.get("unk_token", 0))
        self.single = _template(backend, texts=1)
        self.pair = _template(backend, texts=2)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._backend, self._special_tokens)  # the backend's own pickle drops its settings

    @classmethod
    def from_encoder(cls, source: str | Path) -> Self:
        """The tokenizer of a hub name, a published folder or a folder that `save` wrote."""
        folder = encoder_folder(source)
        config = folder / CONFIG_FILE
        if config.is_file() and OWN_CONFIG.items() <= read_json(config).items():
            return cls.load(folder)
        from transformers import AutoTokenizer

        try:
            published = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            backend = Tokenizer.from_str(published.backend_tokenizer.to_str())
        except Exception as error:  # the hub, transformers and tokenizers share no base class
            raise unloadable(source, f"its tokenizer can't be read ({first_line(error)})") from error
        if backend.get_vocab_size() < SMALLEST_VOCABULARY:
            raise unloadable(source, "it has no tokenizer files")
        special_tokens = {role: token for role, token in published.special_tokens_map.items() if isinstance(token, str)}
        _break_up(backend, special_tokens.values())
        if isinstance(backend.model, models.WordPiece):
            _split_before_vocabulary(backend, OWN_TOKENS)
        return cls(backend, special_tokens)

    @classmethod
    def load(cls, folder: Path) -> Self:
        config = read_json(Path(folder) / CONFIG_FILE)
        special_tokens = {role: token for role, token in config.items() if role.endswith("_token")}
        with reading(path := Path(folder) / VOCABULARY_FILE):
            return cls(Tokenizer.from_file(str(path)), special_tokens)

    def save(self, folder: Path) -> None:
        """Write the two files that both `load` and transformers' AutoTokenizer read."""
        write_json(Path(folder) / CONFIG_FILE, OWN_CONFIG | self._special_tokens)
        self._backend.save(str(Path(folder) / VOCABULARY_FILE), pretty=False)

    def encode(self, text: str) -> np.ndarray:
        """Words as they are read inside a note. A byte-level tokenizer has other tokens for them after a space."""
        spaced = f" {text}" if isinstance(self._backend.model, models.BPE) else text
        return np.array(self._backend.encode(spaced, add_special_tokens=False).ids, dtype=np.int32)

    def tokenize(self, keys: Iterable[str], cases: Iterable[str], texts: Iterable[str]) -> list[TokenizedNote]:
        texts = list(texts)
        ids, offsets = [], []
        for first in range(0, len(texts), NOTES_PER_CALL):
            some = texts[first : first + NOTES_PER_CALL]
            encodings = self._backend.encode_batch(some, add_special_tokens=False)
            ids += [np.array(encoding.ids, dtype=np.int32) for encoding in encodings]
            offsets += _trimmed_offsets(some, encodings)
        return [TokenizedNote(*fields) for fields in zip(keys, cases, texts, ids, offsets, strict=True)]


def token_labels(offsets: np.ndarray, spans: Sequence[Sequence[int]] | np.ndarray) -> np.ndarray:
    """Which tokens overlap a span. A token that covers nothing counts only strictly inside one."""
    starts, ends = np.asarray(spans, dtype=np.int32).reshape(-1, 2).T
    return ((offsets[:, :1] < ends) & (offsets[:, 1:] > starts)).sum(axis=1) > 0


def _template(backend: Tokenizer, texts: int) -> Template:
    word = backend.encode("a", add_special_tokens=False)
    word.truncate(1)
    laid_out = backend.post_process(word, word if texts == 2 else None)
    slots = tuple(place for place, special in enumerate(laid_out.special_tokens_mask) if not special)
    return Template(tuple(laid_out.ids), tuple(laid_out.type_ids), slots)


def _break_up(backend: Tokenizer, special_tokens: Iterable[str]) -> None:
    """SentencePiece keeps "[SEP]" among its ordinary pieces too, so split such text before the vocabulary sees it."""
    openings = sorted({f"{re.escape(token[0])}(?={re.escape(token[1:])})" for token in special_tokens})
    if openings:
        _split_before_vocabulary(backend, "|".join(openings))


def _split_before_vocabulary(backend: Tokenizer, pattern: str) -> None:
    steps = [backend.pre_tokenizer, pre_tokenizers.Split(Regex(pattern), "isolated")]
    backend.pre_tokenizer = pre_tokenizers.Sequence([step for step in steps if step is not None])


def _trimmed_offsets(texts: list[str], encodings: list[Encoding]) -> list[np.ndarray]:
    """Each text's offsets without the whitespace that SentencePiece and BPE count as part of a token."""
    counts = [len(encoding) for encoding in encodings]
    edges = chain.from_iterable(chain.from_iterable(encoding.offsets for encoding in encodings))
    text_starts = np.repeat(np.cumsum([0, *map(len, texts[:-1])]), counts)
    starts, ends = np.fromiter(edges, np.int64, 2 * sum(counts)).reshape(-1, 2).T + text_starts

    visible = ~np.strings.isspace(np.frombuffer("".join(texts).encode("utf-32-le"), dtype="<U1"))
    visible_before = np.concatenate([[0], np.cumsum(visible)])
    places = np.append(np.flatnonzero(visible), 0)  # the spare entry is read only for blank tokens
    first, stop = visible_before[starts], visible_before[ends]
    trimmed = np.where(first < stop, [places[first], places[stop - 1] + 1], ends)

    offsets = np.ascontiguousarray((trimmed - text_starts).T, dtype=np.int32)
    return [offsets[begin:end] for begin, end in pairwise(np.cumsum([0, *counts]))]
