"""Small frames for the tests of near copies, folds, keywords and `check`."""

import random

import polars as pl

from notescore_core.exam.exam import LABELS, NOTES, RUBRIC, Exam
from notescore_core.exam.spans import merge_spans, parse_location_groups


def prose(seed, words=60):
    rng = random.Random(seed)
    return " ".join("".join(rng.choices("abcdefghijklmnop", k=6)) for _ in range(words))


def notes_of(texts, case="0"):
    """`texts` maps a name, which serves as both key and id, to a text."""
    return pl.DataFrame([(name, name, case, text) for name, text in texts.items()], NOTES, orient="row")


def rubric_of(*wordings, case="0"):
    return pl.DataFrame(
        [(text, f"{case}{n}", case, text, 1.0) for n, text in enumerate(wordings)], RUBRIC, orient="row"
    )


def exam_of(rubric, notes, marks=()):
    """A mark is (note, feature, *phrases); one without phrases says that the feature is absent."""
    texts = dict(notes.select("note_key", "pn_history").iter_rows())
    labels = [
        (note, feature, bool(phrases), [(at := texts[note].index(p), at + len(p)) for p in phrases], "file")
        for note, feature, *phrases in marks
    ]
    return Exam(rubric, notes, pl.DataFrame(labels, LABELS, orient="row"))


def parse_location(location):
    return merge_spans(piece for group in parse_location_groups(location) for piece in group)
