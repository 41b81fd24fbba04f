"""The search for near copies among 42,000 synthetic notes of 200 words."""

import time

import numpy as np
import polars as pl

from benchmarks.results import Result
from notescore_core.exam.near_copies import copy_groups, near_copies

NOTES, LABELLED, CASES, PLANTED = 42_000, 1000, 10, 50


def run() -> list[Result]:
    notes = _notes()
    start = time.perf_counter()
    pairs = near_copies(notes.head(LABELLED), notes)
    middle = time.perf_counter()
    groups = copy_groups(notes)
    timings = [(LABELLED, middle - start, len(pairs)), (NOTES, time.perf_counter() - middle, len(groups))]
    return [
        Result(
            f"Near copies, {count:,} x {NOTES:,} notes", "notescore", seconds, "s", f"{found} found, {PLANTED} planted"
        )
        for count, seconds, found in timings
    ]


def _notes() -> pl.DataFrame:
    """Notes made of phrases with Zipf frequencies, so that they share stock wording as real ones do."""
    rng = np.random.default_rng(0)

    def join_at_random(parts: list[str], count: int, length: int) -> list[str]:
        weights = 1 / np.arange(1, len(parts) + 1)
        picks = rng.choice(len(parts), (count, length), p=weights / weights.sum())
        return [" ".join(parts[index] for index in row) for row in picks]

    phrases = join_at_random([f"w{number}" for number in range(10_000)], 20_000, 5)
    texts = join_at_random(phrases, NOTES, 40)
    texts[-PLANTED:] = [text[: len(text) * 3 // 4] for text in texts[:PLANTED]]
    numbers = pl.int_range(NOTES, eager=True)
    return pl.DataFrame({"note_key": numbers, "case_num": numbers % CASES, "pn_history": texts}).cast(pl.String)
