"""A small rubric, and examples written as text with the marked phrases beside it."""

import polars as pl

from notescore_core.exam.exam import LABELS
from notescore_core.exam.identity import Feature
from notescore_core.lineage.examples import labelled_examples

PAIN, FEVER, OTHER_CASE, COUGH = FEATURES = [
    Feature("0", "Chest-pain-OR-angina"),
    Feature("0", "Fever"),
    Feature("1", "Headache"),
    Feature("0", "Cough"),
]
SOMEWHERE = None


def examples_of(tokenizer, marked, features=FEATURES):
    """`marked` holds (text, {feature: phrases}). No phrases is absent, and a feature left out is unknown."""
    keys = [f"note{index}" for index in range(len(marked))]
    notes = tokenizer.tokenize(keys, [next(iter(marks)).case for _, marks in marked], [text for text, _ in marked])
    rows = [
        (key, feature.key, phrases != [], phrases and [(at := text.index(p), at + len(p)) for p in phrases], "file")
        for key, (text, marks) in zip(keys, marked, strict=True)
        for feature, phrases in marks.items()
    ]
    return labelled_examples(notes, pl.DataFrame(rows, LABELS, orient="row"), features)


def clinic(tokenizer, copies=1):
    """Cough has no label anywhere."""
    marked = [
        ("Has chest pain. Lives alone.\r\nWorks at night. Fever today", {PAIN: ["chest pain"], FEVER: ["Fever"]}),
        ("Feels well. Sleeps well. Has chills at night.", {PAIN: [], FEVER: ["chills"]}),
        ("Works at home. Pressure since morning. Smokes.", {PAIN: ["Pressure"], FEVER: []}),
        ("Bad headache. Drinks coffee. Headache is new.", {OTHER_CASE: ["Bad headache"]}),
    ]
    return examples_of(tokenizer, marked * copies)
