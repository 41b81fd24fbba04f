import numpy as np
import polars as pl
import pytest

from notescore_core.config.settings import Pseudo
from notescore_core.lineage.examples import pseudo_examples
from tests.training.notes import COUGH, FEATURES, FEVER, PAIN, SOMEWHERE, examples_of


def test_a_label_is_a_span_absent_unplaced_or_unknown(tokenizer):
    located, unplaced = examples_of(
        tokenizer, [("has chest pain now", {PAIN: ["chest pain"], COUGH: []}), ("feels hot", {FEVER: SOMEWHERE})]
    )

    assert located.features.tolist() == [0, 1, 3]
    assert located.note.ids[located.targets[:, 0] == 1].tolist() == tokenizer.encode("chest pain").tolist()
    assert (located.known.tolist(), located.present.tolist()) == ([True, False, True], [True, False, False])
    assert unplaced.known.tolist() == unplaced.present.tolist() == [False, True, False]
    assert np.isnan(unplaced.targets).all()


def test_an_empty_note_is_no_example(tokenizer):
    assert examples_of(tokenizer, [(" ", {PAIN: []})]) == []


@pytest.mark.parametrize(
    ("settings", "expected"),
    [(Pseudo(), [0.25, 0.75]), (Pseudo(second_opinion=False), [0.25 * 0.75**2, 0.75**3]), (Pseudo(soft=False), [0, 1])],
)
def test_pseudo_labels_fill_only_the_scored_pairs(tokenizer, settings, expected):
    notes = tokenizer.tokenize(["scored", "not scored"], "00", ["has a dry cough"] * 2)
    scores = pl.DataFrame(
        {"note_key": "scored", "feature_key": COUGH.key, "token": [1, 2], "probability": [0.25, 0.75]}
    )

    (example,) = pseudo_examples(notes, scores, FEATURES, settings)

    assert example.known.tolist() == [False, False, True]
    assert example.targets[:4, 2].tolist() == [0, *expected, 0]
