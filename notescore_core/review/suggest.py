"""Chooses the notes that are most worth a marker's time."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from notescore_core.exam.coverage import MIN_EXAMPLES, example_counts
from notescore_core.exam.exam import Exam
from notescore_core.exam.near_copies import near_copies
from notescore_core.metrics.keywords import keyword_predictions

POOL = 200  # notes weighed in each case, beyond the number asked for
FAIR_START = 10  # a case's first notes are drawn at random


def notes_to_mark(exam: Exam, count: int) -> list[str]:
    """Up to `count` note keys, best first. Empty notes, fully marked notes and near copies are left out.

    Each comes from the case with the fewest marked notes so far. Within a case it is drawn at random, because marked
    notes also measure and calibrate the model, and fuller ones would teach it to give too much credit. Only an item
    that still has too few examples after a fair start draws the notes that seem to hold it.
    """
    features = exam.rubric.group_by("case_num", maintain_order=True).len("features")
    known = exam.labels.group_by("note_key").len("known")
    notes = (
        exam.notes.select("note_key", "case_num", "pn_history")
        .join(features, on="case_num")
        .join(known, on="note_key", how="left")
        .with_columns(done=pl.col("known").fill_null(0) / pl.col("features"))
    )
    cases = {case: notes.filter(pl.col("case_num") == case) for case in features["case_num"]}
    marked = {case: round(float(case_notes["done"].sum()), 6) for case, case_notes in cases.items()}
    queues = {case: _best_first(exam, case_notes, POOL + count) for case, case_notes in cases.items()}
    chosen: list[str] = []
    while queues and len(chosen) < count:
        case = min(queues, key=marked.__getitem__)
        if key := next(queues[case], None):
            chosen.append(key)
            marked[case] += 1
        else:
            del queues[case]
    return chosen


def _best_first(exam: Exam, notes: pl.DataFrame, pool_size: int) -> Iterator[str]:
    written = pl.col("pn_history").str.strip_chars() != ""
    # Keys are hashes, so the first ones are a random sample that does not depend on the order of the rows.
    pool = notes.filter(pl.col("done") < 1, written).sort("done", "note_key").head(pool_size)
    if pool.is_empty():
        return
    keys, marked = pool["note_key"].to_list(), notes.filter(pl.col("done") > 0)
    copies = near_copies(pool, pl.concat([pool, marked]))
    copies_of = dict(copies.group_by("copy_key").agg("note_key").iter_rows())
    ruled_out = set(
        copies.join(marked.filter(pl.col("done") == 1), left_on="copy_key", right_on="note_key")["note_key"]
    )

    likely_NF, examples_F = _likely_features(exam, pool)
    started = notes["done"].sum() >= FAIR_START
    while (free_N := np.array([key not in ruled_out for key in keys])).any():
        needed_N = likely_NF @ (examples_F < MIN_EXAMPLES) > 0
        best = int(np.where(free_N, needed_N & started, -1).argmax())
        yield keys[best]
        ruled_out.update([keys[best], *copies_of.get(keys[best], [])])
        examples_F = examples_F + likely_NF[best]


def _likely_features(exam: Exam, pool: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Which unmarked items each note seems to hold, and how many examples each item has."""
    rubric = exam.rubric.join(pool, on="case_num", how="semi").sort("feature_key")
    hits = (
        keyword_predictions(pool, rubric, exam)
        .filter("found")
        .join(exam.labels, on=["note_key", "feature_key"], how="anti")
    )
    likely = set(hits.select("note_key", "feature_key").iter_rows())
    examples = example_counts(exam.labels)
    features = rubric["feature_key"].to_list()
    likely_NF = np.array(
        [[(note, feature) in likely for feature in features] for note in pool["note_key"]], dtype=float
    )
    return likely_NF, np.array([examples.get(feature, 0) for feature in features], dtype=float)
