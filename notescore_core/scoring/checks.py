"""Checks what the model has found against what the note says of it."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

import polars as pl

from notescore_core.exam.exam import PAIR, Exam
from notescore_core.exam.sections import within_sections
from notescore_core.scoring.calibration import Calibration, decide, doubted
from notescore_core.statements.context import Context
from notescore_core.statements.expectation import REASONS, Evidence, Expectation, expectations

CONTRADICTING = {"negated", "affirmed", "opposite", "side"}
# How much each kind of conflict counts. A number or a side is seldom misread; the weakest are often our words' gaps.
WEIGHTS = dict.fromkeys(REASONS, 1.0) | {"number": 3.0, "side": 3.0, "similar": 0.6, "partial": 0.4, "both": 0.2}


def evidence_of(pairs: pl.DataFrame, notes: pl.DataFrame) -> Iterator[Evidence]:
    """For each of the pairs that has spans, in their order."""
    texts = dict(notes.select("note_key", "pn_history").iter_rows())
    for note_key, feature_key, spans in pairs.filter(pl.col("spans").list.len() > 0).select(*PAIR, "spans").rows():
        yield Evidence(texts[note_key], feature_key, spans)


def expected_from(exam: Exam, marks: pl.DataFrame) -> dict[str, Expectation]:
    return expectations(exam.features, evidence_of(marks.sort("note_key"), exam.notes))


def judged(
    scores: pl.DataFrame,
    notes: pl.DataFrame,
    rubric: pl.DataFrame,
    calibration: Calibration,
    expected: Mapping[str, Expectation],
) -> pl.DataFrame:
    """From token scores to the rows of `checked`, with `needs_review`."""
    answers = checked(decide(within_sections(scores, notes, rubric), calibration), notes, expected, calibration)
    unsure = pl.col("confidence") < calibration.review_below
    return answers.with_columns(needs_review=unsure | pl.col("reason").is_not_null())


def checked(
    decided: pl.DataFrame, notes: pl.DataFrame, expected: Mapping[str, Expectation], calibration: Calibration
) -> pl.DataFrame:
    """The rows of `decide`, less sure of the finds whose context conflicts with their item, and with that `reason`."""
    context_of = lru_cache(maxsize=1)(Context)
    kinds = [_conflict(context_of(text), spans, expected[key]) for text, key, spans in evidence_of(decided, notes)]
    column = pl.repeat(None, decided.height, dtype=pl.String, eager=True)
    column.scatter((decided["spans"].list.len() > 0).arg_true(), pl.Series(kinds, dtype=pl.String))
    reasons = column.replace_strict(REASONS, default=None, return_dtype=pl.String)
    weights = column.replace_strict(WEIGHTS, default=None, return_dtype=pl.Float64).fill_null(0)
    return doubted(decided, weights, calibration).with_columns(reason=reasons)


def _conflict(context: Context, spans: Sequence[Sequence[int]], expectation: Expectation) -> str | None:
    """The longest statement decides, unless the note takes it back elsewhere."""
    statements = sorted(context.statements(spans), key=_size, reverse=True)
    if not statements:
        return "partial"
    with_numbers = bool(expectation.quantities)
    if kind := expectation.conflict(context.traits(statements[0], with_numbers)):
        return kind
    for piece in context.repeats(statements[0][-1]):
        if expectation.conflict(context.traits([piece], with_numbers=False)) in ("negated", "affirmed"):
            return "both"
    # A lone word that the model marked on the side says too little to contradict anything.
    for statement in statements[1:]:
        if _size(statement) > 1 and expectation.conflict(context.traits(statement, with_numbers)) in CONTRADICTING:
            return "both"
    return None


def _size(statement: Sequence[slice]) -> int:
    return sum(piece.stop - piece.start for piece in statement)
