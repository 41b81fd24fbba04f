"""How often a released model credits written-out wrong statements: alone, with our checks, and with medspaCy's.

`Scorer` does the scoring. `notescore score` would flag every one of these notes, as a near copy of the others.
"""

import random
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import polars as pl

from notescore_core.exam.exam import PAIR, Exam, rubric_features
from notescore_core.scoring.checks import evidence_of
from notescore_core.scoring.scorer import Scorer
from notescore_core.statements.near_misses import RIGHT, in_place_of

NOTES_A_SENTENCE = 3
COLUMNS = ["note_key", "case_num", "pn_history", "feature_key", "kind"]


def report(model: Path, test: Exam, sentences: pl.DataFrame) -> None:
    notes = pl.DataFrame(list(placed(test, sentences)), COLUMNS, orient="row").with_columns(pn_num="note_key")
    scorer = Scorer.load(model, "cpu")
    checked = scorer.predict(notes.drop("feature_key", "kind")).join(notes, on=PAIR)
    scorer.calibration = replace(scorer.calibration, conflict=0)  # a conflict then gives a reason, and nothing more
    unsure = pl.col("confidence") < scorer.calibration.review_below
    alone = scorer.predict(notes.drop("feature_key", "kind")).join(notes, on=PAIR)
    systems = {"Model and checks": checked, "Model alone": alone.with_columns(needs_review=unsure)}
    systems |= {
        f"Model and checks, case {case}": rows for (case,), rows in checked.group_by("case_num", maintain_order=True)
    }
    if find_spec("medspacy"):
        conflicts = _medspacy(scorer)
        systems["Model and medspaCy"] = _withdrawn(systems["Model alone"], conflicts(alone, notes))
        right = scorer.predict(test.notes).join(test.labels.filter("found"), on=PAIR, how="semi").filter("found")
        started = time.process_time()
        theirs = conflicts(right, test.notes)
        each = 1000 * (time.process_time() - started) / test.notes.height
        print(f"Conflicts on {right.height} true finds: ours {right['reason'].count()}, medspaCy {theirs.height}")
        print(f"medspaCy takes {each:.1f} ms a note")
    credit_table(systems)


def credit_table(systems: dict[str, pl.DataFrame]) -> None:
    kinds = [*sorted({kind for rows in systems.values() for kind in rows["kind"]} - {RIGHT}), "all wrong", RIGHT]
    print(f"\n| Credited / and not flagged, % | {' | '.join(kinds)} |\n|---|{'---|' * len(kinds)}")
    for name, rows in systems.items():
        parts = [
            rows.filter(pl.col("kind") != RIGHT if kind == "all wrong" else pl.col("kind") == kind) for kind in kinds
        ]
        print(f"| {name} | {' | '.join(map(_credited, parts))} |")


def placed(test: Exam, sentences: pl.DataFrame) -> Iterator[tuple[str, ...]]:
    """Each sentence in the place of those that earned its item, in notes of which most is then left."""
    rng, number = random.Random(0), 0
    for key, case, kind, sentence in (
        sentences.join(test.rubric, on="feature_num", maintain_order="left")
        .select("feature_key", "case_num", "kind", "sentence")
        .rows()
    ):
        marks = evidence_of(test.labels.filter(feature_key=key).sort("note_key"), test.notes)
        texts = [new for old, _, spans in marks if len(new := in_place_of(old, spans, sentence)) > len(old) / 2]
        for text in rng.sample(texts, min(NOTES_A_SENTENCE, len(texts))):
            yield str(number := number + 1), case, text, key, kind


def _credited(rows: pl.DataFrame) -> str:
    counts = rows["found"].sum(), (rows["found"] & ~rows["needs_review"]).sum()
    return " / ".join(f"{100 * int(count) / rows.height:.0f}" for count in counts) if rows.height else ""


def _withdrawn(answers: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    return answers.update(pairs.with_columns(found=False), on=PAIR)


def _medspacy(scorer: Scorer) -> Callable[[pl.DataFrame, pl.DataFrame], pl.DataFrame]:
    """The pairs whose last span ConText, with its default rules, reads otherwise than the item expects."""
    import medspacy
    from loguru import logger

    logger.disable("PyRuSH")
    nlp = medspacy.load(medspacy_enable=["medspacy_pyrush"])
    nlp.add_pipe("medspacy_context", config={"input_span_type": "group"})
    expected = {each.key: scorer.expectation(each) for each in rubric_features(scorer.rubric)}

    def conflicts(answers: pl.DataFrame, notes: pl.DataFrame) -> pl.DataFrame:
        texts, found = dict(notes.select("note_key", "pn_history").rows()), []
        for (note,), finds in answers.filter("found").group_by("note_key"):
            doc = nlp.get_pipe("medspacy_pyrush")(nlp.make_doc(texts[note]))
            keys, spans = finds["feature_key"].to_list(), finds["spans"].to_list()
            # The last word stands for the span: ConText never applies a cue that lies inside its target.
            doc.spans["medspacy_spans"] = [
                doc.char_span(each[-1][1] - 1, each[-1][1], "FIND", alignment_mode="expand") for each in spans
            ]
            nlp.get_pipe("medspacy_context")(doc)
            for key, span in zip(keys, doc.spans["medspacy_spans"], strict=True):
                reading, item = span._, expected[key]
                other = reading.is_negated != item.negative or reading.is_family != item.about_others
                found += [(note, key)] * (other or reading.is_hypothetical or reading.is_uncertain)
        return pl.DataFrame(found, dict.fromkeys(PAIR, pl.String), orient="row")

    return conflicts
