import numpy as np
import polars as pl
import pytest

from notescore_core.config.settings import Pseudo
from notescore_core.lineage.examples import pseudo_examples
from notescore_core.lineage.labelling import majority
from notescore_core.scoring.decoding import SCORES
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


def test_the_release_takes_the_median_of_the_teachers_that_read_a_note():
    def teacher(**notes):
        rows = [
            (note, "item", token, 0, 1, chance) for note, tokens in notes.items() for token, chance in tokens.items()
        ]
        return pl.DataFrame(rows, SCORES, orient="row")

    votes = majority([teacher(a={0: 1, 1: 1}, b={0: 1}), teacher(a={0: 0.75}, b={0: 0.5}), teacher(a={2: 0.25})])
    assert votes.select("note_key", "token", "probability").sort("note_key", "token").rows() == [
        *(("a", 0, 0.75), ("a", 1, 0), ("a", 2, 0), ("b", 0, 0.75))
    ]
