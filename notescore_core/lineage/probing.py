"""Puts made-up wrong statements into held-out notes, and counts how often each fold's model credits them."""

import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle, islice
from pathlib import Path

import polars as pl

from notescore_core.exam.exam import PAIR, Exam
from notescore_core.lineage.cross_validation import CrossValidation
from notescore_core.model.token_table import tokenize_notes
from notescore_core.scoring.calibration import decide
from notescore_core.scoring.checks import evidence_of, judged
from notescore_core.scoring.predictor import Predictor
from notescore_core.statements.expectation import Expectation
from notescore_core.statements.near_misses import KINDS, RIGHT, Item, in_place_of, marked_phrases

MOST_PROBES = 400  # over all folds; each costs a pass through the model
PROBES_A_NOTE = 2
PROBES = ("note_key", "case_num", "pn_history", "feature_key", "kind")

Tally = dict[str, dict[str, int]]  # by kind: `statements`, how many the `model` alone credited, `credited`, `unflagged`


def probe(exam: Exam, result: CrossValidation, models: Sequence[Path]) -> Tally:
    """`models` has one for each fold. The statements use the held-out notes' phrases, in frames that training lacks."""
    outcomes = []
    for fold, expected in result.expected.items():
        marks = exam.independent_labels.join(result.predictions.filter(fold=fold), on=PAIR, how="semi")
        most = min(MOST_PROBES // len(models), PROBES_A_NOTE * marks["note_key"].n_unique())
        probes = pl.DataFrame(
            list(islice(_probes(exam, marks, expected), most)), dict.fromkeys(PROBES, pl.String), orient="row"
        )
        if probes.is_empty():
            continue
        scores = _scores(Predictor.load(models[fold]), exam, probes)
        alone = decide(scores, result.calibration).select(*PAIR, model="found")
        answers = judged(scores, probes, exam.rubric, result.calibration, expected)
        outcomes.append(probes.join(answers, on=PAIR).join(alone, on=PAIR))
    return _tally(pl.concat(outcomes)) if outcomes else {}


def _tally(outcomes: pl.DataFrame) -> Tally:
    tally = outcomes.group_by("kind").agg(
        statements=pl.len(),
        model=pl.sum("model"),
        credited=pl.sum("found"),
        unflagged=(pl.col("found") & ~pl.col("needs_review")).sum(),
    )
    rows = tally.rows_by_key("kind", named=True, unique=True)
    return {kind: rows[kind] for kind in (*KINDS, RIGHT) if kind in rows}


def _probes(exam: Exam, marks: pl.DataFrame, expected: Mapping[str, Expectation]) -> Iterator[tuple[str, ...]]:
    """Kinds take turns, each with the next mark that allows it."""
    evidence, rng = list(evidence_of(marks.sort(PAIR), exam.notes)), random.Random(0)
    phrases, cases = marked_phrases(evidence), dict(exam.rubric.select("feature_key", "case_num").iter_rows())
    items = {each.key: Item(each, expected[each.key], phrases.get(each.key, []), "probing") for each in exam.features}
    unused = {kind: iter(rng.sample(evidence, len(evidence))) for kind in (*KINDS, RIGHT)}
    for number, kind in enumerate(islice(cycle(unused), len(unused) * MOST_PROBES)):
        for text, key, spans in unused[kind]:
            if statement := items[key].right(rng) if kind == RIGHT else items[key].wrong(rng, kind):
                yield str(number), cases[key], in_place_of(text, spans, statement.text), key, kind
                break


def _scores(predictor: Predictor, exam: Exam, probes: pl.DataFrame) -> pl.DataFrame:
    """For each probe's own item only, which spares a `pair` model the others."""
    features = {feature.key: feature for feature in exam.features}
    return pl.concat(
        predictor.scores(tokenize_notes(predictor.tokenizer, notes), [features[str(key)]])
        for (key,), notes in probes.group_by("feature_key")
    )
