"""How well two people agree with each other, which is the yardstick for how well a model agrees with them."""

from typing import Any

import polars as pl

from notescore_core.exam.decisions import Decisions, by_pair, followed, within
from notescore_core.exam.exam import PAIR, SPANS, Exam
from notescore_core.exam.opinions import made_apart
from notescore_core.metrics.agreement import agreement
from notescore_core.metrics.counts import pair_counts

_MARKS = pl.Schema({**dict.fromkeys((*PAIR, "rater"), pl.String()), "found": pl.Boolean()})


def between_raters(
    exam: Exam, log: Decisions, answers: pl.DataFrame | None = None, trained_on: pl.DataFrame | None = None
) -> dict[str, Any] | None:
    """Kappa between two raters, on the pairs that they marked apart, before any was settled. None without such pairs.

    If the model has answers on some that it did not train on, all figures are of those, and `model_kappa` is its
    kappa with a rater, over both. Each kappa is a value with a 95% interval.
    """
    marks = _double_marks(exam, log)
    if marks.is_empty():
        return None
    comparable = marks.clear() if answers is None else marks.join(answers, on=PAIR, how="semi")
    if trained_on is not None:
        comparable = comparable.join(trained_on, on="note_key", how="anti")
    marks = marks if comparable.is_empty() else comparable
    humans = pair_counts(marks.unique(PAIR, keep="last"), marks.unique(PAIR, keep="first"))
    model = None if answers is None or comparable.is_empty() else pair_counts(answers, marks)
    return {
        "raters": sorted(set(marks["rater"])),
        "notes": humans["note_key"].n_unique(),
        "pairs": humans.height,
        "disagreements": int((humans["gold"] != humans["predicted"]).sum()),
        "kappa": agreement(humans, exam.rubric)["kappa"],
        "model_kappa": None if model is None else agreement(model, exam.rubric)["kappa"],
    }


def _double_marks(exam: Exam, log: Decisions) -> pl.DataFrame:
    """Two rows a pair, in the order of the raters' names: from the marks file, or else from the page."""
    decided = (each for pair in by_pair(followed(log.made(), exam.notes)).values() for each in made_apart(pair))
    page = pl.DataFrame([(d.note_key, d.feature_key, d.who, d.found) for d in decided], _MARKS, orient="row")
    file = exam.ratings.drop_nulls("rater").select(_MARKS.names()).filter(pl.len().over(PAIR) > 1)
    marks = pl.concat([file, within(page, exam).join(file, on=PAIR, how="anti")])
    first_two = marks.filter(pl.len().over(PAIR) > 1, pl.int_range(pl.len()).over(PAIR) < 2)
    return first_two.sort(*PAIR, "rater").with_columns(spans=pl.lit(None, SPANS))


def in_words(figures: dict[str, Any]) -> str:
    def stated(kappa: dict[str, float | None]) -> str:
        if kappa["value"] is None:
            return "undefined"
        return f"{kappa['value']:.2f}" + (
            "" if kappa["low"] is None else f" ({kappa['low']:.2f} to {kappa['high']:.2f})"
        )

    model = f"; between the model and a rater, {stated(figures['model_kappa'])}" if figures["model_kappa"] else ""
    return (
        f"Two raters marked {figures['pairs']:,} items in {figures['notes']:,} notes apart, and differed on "
        f"{figures['disagreements']:,}. Kappa between raters is {stated(figures['kappa'])}{model}."
    )
