"""Whether a model agrees well enough with faculty for its grades to be made final."""

from typing import Any

import polars as pl

from notescore_core.exam.decisions import Decisions, with_decisions, within
from notescore_core.exam.exam import NOTES, PAIR, Exam
from notescore_core.exam.points import note_totals
from notescore_core.grades.scored import Scored
from notescore_core.metrics.counts import pair_counts, summarize

LEAST_KAPPA = 0.8
MOST_DIFFERENCE = 0.15  # between the means of the totals, in standard deviations
FEWEST_NOTES = 10
FIGURES = "kappa", "mean_difference", "standard_deviation"


def independent_marks(scored: Scored, exam: Exam, log: Decisions) -> pl.DataFrame:
    """The marks on the scored notes and the exam's own that were made without seeing a model's answer."""
    notes = pl.concat(each.notes[NOTES.names()] for each in (scored.exam, exam)).unique("note_key", maintain_order=True)
    cohort = Exam(scored.exam.rubric, notes, exam.labels)
    return within(with_decisions(cohort, log.path, "blind").labels, cohort)


def verdict(scored: Scored, marks: pl.DataFrame) -> dict[str, Any]:
    """The `result`, which is `pass`, `fail` or `none`, the figures behind it, and a `summary` of both.

    Of the independent `marks`, only those count whose notes the model is known not to have trained on.
    """
    answers, rubric = scored.answers, scored.exam.rubric
    unseen = marks.clear() if scored.trained_on is None else marks.join(scored.trained_on, on="note_key", how="anti")
    counts = pair_counts(answers, unseen.join(answers, on=PAIR, how="semi"))
    sizes = rubric.select("feature_key", size=pl.len().over("case_num"))
    whole = counts.join(sizes, on="feature_key").filter(pl.len().over("note_key") == pl.col("size"))
    faculty, model = (note_totals(whole.rename({column: "found"}), rubric) for column in ("gold", "predicted"))
    if faculty.height < FEWEST_NOTES:
        summary = (
            f"Agreement with faculty has not been measured: that takes {FEWEST_NOTES} notes marked in full, blind, "
            f"that the model is known not to have trained on, and there are {faculty.height}."
        )
        return {"result": "none", "notes": faculty.height, **dict.fromkeys(FIGURES), "summary": summary}
    # Within cases, or the gap between a long rubric and a short one would hide any bias.
    spread = faculty.select((pl.col("points") - pl.col("points").mean().over("case_num")).std()).item()
    kappa, difference = summarize(counts)["kappa"], (model["points"] - faculty["points"]).sum() / faculty.height
    allowed = MOST_DIFFERENCE * spread
    passes = kappa is not None and round(kappa, 9) >= LEAST_KAPPA and round(abs(difference) - allowed, 9) <= 0
    summary = (
        f"Agreement with faculty {'is' if passes else 'is not'} good enough, on {faculty.height:,} notes: kappa is "
        f"{'undefined' if kappa is None else f'{kappa:.3f}'} (at least {LEAST_KAPPA}), and the model's totals are off "
        f"by {difference:+.2f} points on average (at most {allowed:.2f}, or {MOST_DIFFERENCE} standard deviations)."
    )
    figures = dict(zip(FIGURES, (kappa, difference, spread), strict=True))
    return {"result": "pass" if passes else "fail", "notes": faculty.height, **figures, "summary": summary}
