"""Two versions or experiments side by side: which is better, where, and what differs between them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from notescore_core.errors import InputError
from notescore_core.exam.exam import Exam
from notescore_core.lineage.out_of_fold import OutOfFold
from notescore_core.metrics.bootstrap import FEW_NOTES
from notescore_core.metrics.estimates import FEWEST_NOTES
from notescore_core.metrics.paired import differences, paired_counts

IN_WORDS = {"char_f1": "character F1", "kappa": "kappa", "points_off": "points"}
NOT_RECORDED = "(not recorded)"  # by the notescore that made the older side
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Comparison:
    """A table has `notes, figure, a, b, difference, low, high`. The difference is b minus a."""

    a: str
    b: str
    verdict: str
    settings: dict[str, tuple[Any, Any]]  # those that differ
    remarks: list[str]  # what else differs, and what qualifies the figures
    overall: pl.DataFrame
    cases: pl.DataFrame
    items: pl.DataFrame


def comparison(exam: Exam, a: OutOfFold, b: OutOfFold) -> Comparison:
    """Both are measured by the exam's marks and points as they are now, on the pairs that both held out."""
    counts = paired_counts(a.predictions, b.predictions, exam.independent_labels)
    if counts[0].is_empty():
        raise InputError(
            f"Nothing that is marked today was held out by both {a.title} and {b.title}: their notes or items have "
            "changed since. Run each recipe again with --no-release, and compare those experiments."
        )
    overall, cases, items = differences(*counts, exam.rubric)
    both = {
        key: (a.settings.get(key, NOT_RECORDED), b.settings.get(key, NOT_RECORDED)) for key in a.settings | b.settings
    }
    settings = {key: values for key, values in both.items() if values[0] != values[1]}
    remarks = list(_other_differences(exam, a, b))
    if counts[0].equals(counts[1]):
        verdict = f"There is no difference: {a.title} and {b.title} score the same on every marked item."
    else:
        verdict = _verdict(overall, a.title, b.title)
        if not (settings or remarks):
            remarks.append("They differ in the marks' words, the unmarked notes or the notescore that trained them.")
    return Comparison(a.title, b.title, verdict, settings, remarks, overall, cases, items)


def _verdict(overall: pl.DataFrame, a: str, b: str) -> str:
    notes = overall["notes"][0]
    if notes < FEWEST_NOTES:
        return f"Too few notes to tell: {a} and {b} share {notes}, and an interval takes {FEWEST_NOTES}."
    # 1 where b is better by more than chance, and -1 where a is. Fewer points off is better.
    higher = (pl.col("low") > _ROUNDING).cast(int) - (pl.col("high") < -_ROUNDING).cast(int)
    leads = overall.with_columns(lead=pl.when(figure="points_off").then(-higher).otherwise(higher))
    for_b, for_a = (_listed([IN_WORDS[name] for name in leads.filter(lead=lead)["figure"]]) for lead in (1, -1))
    if for_a and for_b:
        finding = f"It is a trade: {b} is better on {for_b}, and {a} on {for_a}."
    elif for_a or for_b:
        better, worse = (b, a) if for_b else (a, b)
        finding = f"{better.capitalize()} is better than {worse}, on {for_a or for_b}."
    else:
        finding = f"Neither is clearly better: {a} and {b} are within chance of each other."
    return finding + (f" But {notes} notes are few, so the intervals may be too narrow." if notes < FEW_NOTES else "")


def _other_differences(exam: Exam, a: OutOfFold, b: OutOfFold) -> Iterator[str]:
    for key, today, what in ("note_key", exam.notes, "notes"), ("feature_key", exam.rubric, "items"):
        of_a, of_b = set(a.predictions[key]), set(b.predictions[key])
        left_out = {
            f"that only {a.title} was tested on": of_a - of_b,
            f"that only {b.title} was tested on": of_b - of_a,
            "that have since been changed or removed": (of_a & of_b).difference(today[key]),
        }
        yield from (f"Left out: {what} {which} ({len(keys):,})." for which, keys in left_out.items() if keys)
    marks_a, marks_b = (
        {item["feature_key"]: (item["pairs"], item["positives"]) for item in side.report["features"]} for side in (a, b)
    )
    if changed := sum(marks_a[key] != marks_b[key] for key in marks_a.keys() & marks_b.keys()):
        yield f"They learned from different marks, on {changed:,} of their items. Today's marks measure both."


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
