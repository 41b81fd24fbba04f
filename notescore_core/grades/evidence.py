"""Whether a model agrees well enough with faculty for its grades to be made final."""

from typing import Any

import polars as pl

from notescore_core.exam.decisions import Decisions, with_decisions, within
from notescore_core.exam.exam import NOTES, PAIR, Exam
from notescore_core.exam.points import note_totals
from notescore_core.grades.scored import LIVE, Scored
from notescore_core.metrics.counts import pair_counts, summarize
from notescore_core.metrics.sampling import FEWEST_CHECKS, LEAST_KAPPA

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

    Of the independent `marks`, only those count whose notes the model is known not to have trained on. The live
    grader is judged by the pairs that were marked blind.
    """
    answers, rubric = scored.answers, scored.exam.rubric
    if scored.standing and (scored.standing["enough"] or scored.model == LIVE):
        return _from_sitting(scored.standing, scored.exam.notes.height)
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


def _from_sitting(standing: dict[str, Any], notes: int) -> dict[str, Any]:
    checked, figures = standing["checked"], {"notes": notes, **dict.fromkeys(FIGURES)}
    if standing["marked"] == standing["pairs"]:
        return {"result": "pass", **figures, "summary": "Faculty have marked every item of every note."}
    if checked < FEWEST_CHECKS:
        summary = (
            f"Agreement with faculty has not been measured: that takes {FEWEST_CHECKS} random items marked blind, "
            f"and there are {checked}."
        )
        return {"result": "none", **figures, "summary": summary}
    summary = (
        f"Agreement with faculty {'is' if standing['enough'] else 'is not yet'} good enough, by {checked:,} items "
        f"marked blind: kappa is about {standing['kappa']:.2f}, and may be as low as {standing['kappa_low']:.2f} "
        f"(at least {LEAST_KAPPA}). About {standing['errors']:,.0f} of {standing['pairs']:,} answers are still wrong."
    )
    return {
        "result": "pass" if standing["enough"] else "fail",
        **figures,
        "kappa": standing["kappa"],
        "summary": summary,
    }
