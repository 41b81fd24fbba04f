"""Turns the tables of marks and of pseudo labels into training examples."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from notescore_core.config.settings import Pseudo
from notescore_core.exam.identity import Feature
from notescore_core.model.tokens import TokenizedNote, token_labels
from notescore_core.training.examples import Example


def labelled_examples(
    notes: Sequence[TokenizedNote], labels: pl.DataFrame, features: Sequence[Feature]
) -> list[Example]:
    """One example for each note that has text and a mark. A pair without a row stays unknown."""
    cases, by_note = _case_features(features), _by_note(labels, features)
    examples = []
    for note in notes:
        if note.key not in by_note or not len(note.ids):
            continue
        targets, unplaced = _unknown(note, cases), []
        for column, spans in by_note[note.key].select("column", "spans").iter_rows():
            if spans is None:
                unplaced.append(column)
            else:
                targets[:, column] = token_labels(note.offsets, spans)
        examples.append(Example(note, cases[note.case], targets, tuple(sorted(unplaced))))
    return examples


def pseudo_examples(
    notes: Sequence[TokenizedNote], scores: pl.DataFrame, features: Sequence[Feature], settings: Pseudo
) -> list[Example]:
    """One example for each scored note. A token without a row is outside the span; a pair without one is unknown."""
    cases, by_note = _case_features(features), _by_note(scores, features)
    examples = []
    for note in notes:
        if note.key not in by_note:
            continue
        tokens, columns, chances = (by_note[note.key][name].to_numpy() for name in ("token", "column", "probability"))
        targets = _unknown(note, cases)
        targets[:, columns] = 0
        targets[tokens, columns] = chances if settings.soft else chances >= 0.5
        if not settings.second_opinion:  # training favours recall, so a model's own doubtful finds are mostly wrong
            targets *= targets.max(axis=0) ** 2
        examples.append(Example(note, cases[note.case], targets))
    return examples


def _case_features(features: Sequence[Feature]) -> dict[str, np.ndarray]:
    cases = np.array([feature.case for feature in features])
    return {case: np.flatnonzero(cases == case) for case in set(cases.tolist())}


def _by_note(pairs: pl.DataFrame, features: Sequence[Feature]) -> dict[str, pl.DataFrame]:
    """Each note's rows, with their item's place among those of its case."""
    columns = pl.DataFrame(
        [(feature.key, feature.case) for feature in features], schema=["feature_key", "case"], orient="row"
    ).select("feature_key", column=pl.int_range(pl.len()).over("case"))
    placed = pairs.join(columns, on="feature_key")
    return {str(key): rows for (key,), rows in placed.partition_by("note_key", as_dict=True).items()}


def _unknown(note: TokenizedNote, cases: dict[str, np.ndarray]) -> np.ndarray:
    return np.full((len(note.ids), len(cases[note.case])), np.nan, dtype=np.float16)
