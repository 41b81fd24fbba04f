"""Finds notes of one case that share most of their wording, by sparse products of word-trigram sets."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy import sparse

MIN_OVERLAP = 0.5  # shared trigrams over the mean of the two notes' trigrams
MIN_SHARED = 6  # trigrams: two notes that both say "see above" are not copies
# A trigram in more than a third of a case's distinct notes is a template or a stock phrase, and is ignored. The floor
# keeps copies visible in a tiny case. The ceiling bounds the work for each trigram, whatever the size of the exam.
STOCK_SHARE, STOCK_FLOOR, STOCK_CEILING = 1 / 3, 4, 300
BLOCK = 256  # notes compared at once, which bounds memory

COPIES = pl.Schema({"note_key": pl.String, "copy_key": pl.String, "overlap": pl.Float64})
_TEXT_PAIRS = pl.Schema({"text": pl.UInt32, "other": pl.UInt32, "overlap": pl.Float64})


def near_copies(queries: pl.DataFrame, notes: pl.DataFrame) -> pl.DataFrame:
    """For each of `queries`, its near copies among the `notes` of its case. A note is not its own copy."""
    columns = ("note_key", "case_num", "pn_history")
    found = [pl.DataFrame(schema=COPIES)]
    pool = pl.concat([queries.select(columns), notes.select(columns)]).unique("note_key")
    for members, trigrams in _cases(pool.join(queries, on="case_num", how="semi")):
        asked = members.join(queries, on="note_key", how="semi")
        offered = members.join(notes, on="note_key", how="semi").select(copy_key="note_key", other="text")
        for pairs in _similar_texts(trigrams, asked["text"].unique().to_numpy(), MIN_OVERLAP):
            found.append(pairs.join(asked, on="text").join(offered, on="other").select(COPIES.names()))
    return pl.concat(found).filter(pl.col("note_key") != pl.col("copy_key")).sort("note_key", "copy_key")


def copy_groups(notes: pl.DataFrame, min_overlap: float = MIN_OVERLAP) -> list[list[str]]:
    """The keys of notes linked by near copies, largest group first. Unlike pairs, groups cannot outnumber the notes."""
    groups = []
    for members, trigrams in _cases(notes):
        count = trigrams.shape[0]
        group = np.arange(count)
        for pairs in _similar_texts(trigrams, np.arange(count), min_overlap):
            ends = group[pairs["text"].to_numpy()], group[pairs["other"].to_numpy()]
            links = sparse.coo_array((np.ones(len(pairs)), ends), shape=(count, count))
            group = sparse.csgraph.connected_components(links, directed=False)[1][group]
        grouped = members.with_columns(group=group[members["text"].to_numpy()]).group_by("group").agg("note_key")
        groups += [sorted(keys) for keys in grouped["note_key"].to_list() if len(keys) > 1]
    return sorted(groups, key=lambda keys: (-len(keys), keys))


def _cases(notes: pl.DataFrame) -> Iterator[tuple[pl.DataFrame, sparse.csr_array]]:
    """Per case: each note's row (`text`) in a texts x trigrams matrix. Notes with the same words share a row."""
    words = pl.col("pn_history").str.to_lowercase().str.extract_all(r"\w+").list.eval(pl.element().hash())
    for case in notes.partition_by("case_num"):
        slices = [part.select("note_key", words=words) for part in case.iter_slices(8 * BLOCK)]
        worded = pl.concat(slices).filter(pl.col("words").list.len() >= MIN_SHARED + 2)
        if len(worded):
            worded = worded.with_columns(text=pl.col("words").hash().rank("dense") - 1)
            texts = worded.filter(pl.col("text").is_first_distinct()).sort("text")["words"]
            yield worded.select("note_key", "text"), _telling_trigrams(texts)


def _telling_trigrams(texts: pl.Series) -> sparse.csr_array:
    words = texts.explode().to_numpy()
    row = np.repeat(np.arange(len(texts), dtype=np.int32), texts.list.len().to_numpy())
    within_text = row[:-2] == row[2:]
    multiplier = np.uint64(0x9E3779B97F4A7C15)  # odd, so that a word's place in the trigram counts
    hashes = ((words[:-2] * multiplier + words[1:-1]) * multiplier + words[2:])[within_text]
    column = (pl.Series(hashes).rank("dense") - 1).to_numpy().astype(np.int32)
    present = sparse.csr_array((np.ones(len(column), dtype=bool), (row[:-2][within_text], column))).astype(np.int32)
    stock = np.clip(STOCK_SHARE * len(texts), STOCK_FLOOR, STOCK_CEILING)
    present.data[np.bincount(present.indices)[present.indices] > stock] = 0
    present.eliminate_zeros()
    return present


def _similar_texts(trigrams: sparse.csr_array, asked: np.ndarray, min_overlap: float) -> Iterator[pl.DataFrame]:
    # Notes with the same words are copies even if every phrase in them is stock.
    yield pl.DataFrame({"text": asked, "other": asked, "overlap": np.ones(len(asked))}).cast(_TEXT_PAIRS)
    sizes, by_trigram = np.diff(trigrams.indptr), trigrams.T.tocsr()
    for start in range(0, len(asked), BLOCK):
        block = asked[start : start + BLOCK]
        shared = (trigrams[block] @ by_trigram).tocoo()
        enough = shared.data >= MIN_SHARED
        text, other = block[shared.row[enough]], shared.col[enough]
        overlap = 2 * shared.data[enough] / (sizes[text] + sizes[other])
        pairs = pl.DataFrame({"text": text, "other": other, "overlap": overlap}).cast(_TEXT_PAIRS)
        yield pairs.filter(pl.col("overlap") >= min_overlap, pl.col("text") != pl.col("other"))
