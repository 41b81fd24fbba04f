"""An exam's phrases and their vectors, kept in its home so that each is worked out once."""

import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from notescore_core.exam.exam import Exam
from notescore_core.exam.identity import Feature
from notescore_core.files import DamagedFileError, remove, replacing
from notescore_core.parquet import read_table
from notescore_core.scoring.live.phrases import Phrase, content, finding, phrases

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SETTING = "NOTESCORE_LIVE_ENCODER"
FOLDER = "live"
PHRASES = {"note_key": pl.String} | {
    name: pl.String if kind is str else pl.Int32 for name, kind in Phrase.__annotations__.items()
}
# What is kept is stale once any of these has changed.
MAKERS = ("scoring/live/phrases.py", "scoring/live/shorthand.toml", "scoring/live/encoder.py", "statements/*.*")

Progress = Callable[[int, int], None]  # texts done, and in all


@dataclass(frozen=True)
class Embeddings:
    phrases: pl.DataFrame  # PHRASES
    rows: dict[str, int]  # in `vectors`, of every phrase and wording, and of each of their words
    vectors: np.ndarray

    @classmethod
    def of(cls, exam: Exam, home: Path | None, progress: Progress | None = None, whole: bool = True) -> Self:
        """If this is the `whole` exam, what the home holds of other notes is dropped."""
        source = live_encoder()
        kept = _Kept(home and home / FOLDER, _version(source), whole)
        cut = kept.table("phrases", "note_key", exam.notes["note_key"], lambda keys: _cut(exam.notes, keys))
        texts = {*cut["text"].unique(), *(text for feature in exam.features for text in wordings(feature))}
        texts |= {word for text in texts for word in content(text)}
        table = kept.table("vectors", "text", pl.Series(sorted(texts)), lambda new: _embedded(source, new, progress))
        return cls(cut, {text: row for row, text in enumerate(table["text"])}, table["vector"].to_numpy())

    def __getitem__(self, texts: list[str]) -> np.ndarray:
        return self.vectors[[self.rows[text] for text in texts]].astype(np.float32)


def live_encoder() -> str:
    return os.environ.get(SETTING) or ENCODER


def forget_phrases(home: Path, note_keys: pl.Series) -> None:
    """If the home holds the phrases of any note but these, all are dropped, to be made again when next needed."""
    for path in (home / FOLDER).glob("phrases-*"):
        with suppress(DamagedFileError):
            if read_table(path)["note_key"].is_in(note_keys.implode()).all():
                continue
        return remove(home / FOLDER)


def wordings(feature: Feature) -> list[str]:
    """An item's alternatives, spelled as phrases are."""
    return [text for each in feature.alternatives if (text := finding(each))] or [feature.text]


@dataclass(frozen=True)
class _Kept:
    folder: Path | None
    version: str
    drops_others: bool

    def table(self, name: str, key: str, keys: pl.Series, make: Callable[[pl.Series], pl.DataFrame]) -> pl.DataFrame:
        """The rows for `keys`, of which only those that were not kept are made."""
        path, parts, stored = self.folder and self.folder / f"{name}-{self.version}.parquet", [], 0
        wanted = pl.col(key).is_in(keys.implode())
        with suppress(OSError, DamagedFileError):  # a damaged file is made again
            if path:
                stored = (table := read_table(path)).height
                parts.append(table.filter(wanted) if self.drops_others else table)
        reused = parts[0].height if parts else 0
        lacking = keys.filter(~keys.is_in(parts[0][key].implode())) if parts else keys
        table = pl.concat([*parts, make(lacking)] if len(lacking) or not parts else parts)
        if path and not stored == reused == table.height:
            with suppress(PermissionError), replacing(path) as partial:  # a home may be read-only
                path.parent.chmod(0o700)
                for older in path.parent.glob(f"{name}-*"):
                    older.unlink(missing_ok=True)
                table.write_parquet(partial, compression="uncompressed")
        return table if self.drops_others else table.filter(wanted)


def _version(source: str) -> str:
    package = Path(__file__).parents[2]
    code = b"".join(path.read_bytes() for pattern in MAKERS for path in sorted(package.glob(pattern)))
    return f"{zlib.crc32(code + os.fsencode(source)):08x}"


def _cut(notes: pl.DataFrame, keys: pl.Series) -> pl.DataFrame:
    new = notes.filter(pl.col("note_key").is_in(keys.implode())).unique("note_key", maintain_order=True)
    rows = [(key, *phrase) for key, text in new.select("note_key", "pn_history").rows() for phrase in phrases(text)]
    return pl.DataFrame(rows, PHRASES, orient="row")


def _embedded(source: str, texts: pl.Series, progress: Progress | None) -> pl.DataFrame:
    from notescore_core.scoring.live.encoder import embed  # slow to import, and a second opening has nothing to embed

    return pl.DataFrame({"text": texts, "vector": embed(source, texts.to_list(), progress)})
