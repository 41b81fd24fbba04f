"""What the review page asks a person to do, and in which order."""

import hashlib
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from notescore_core.errors import InputError
from notescore_core.exam.decisions import Decisions, with_decisions
from notescore_core.exam.exam import Exam
from notescore_core.exam.opinions import Source
from notescore_core.grades.grades import overridden
from notescore_core.grades.scored import Scored
from notescore_core.review.suggest import notes_to_mark

NOTES_A_CASE = 20  # offered for marking in one sitting
WRITTEN = pl.col("pn_history").str.strip_chars() != ""


@dataclass(frozen=True)
class Queue:
    task: Literal["review", "mark", "audit"]
    exam: Exam  # the notes in the order to take them, with the labels in the exam's files
    model: str | None = None
    answers: pl.DataFrame | None = None  # never given to a blind task, so the page can't show them

    @property
    def source(self) -> Source:
        return "blind" if self.answers is None else "review"


def review_queue(scored: Scored, log: Decisions) -> Queue:
    """Every note, so that any point can be checked. Those with the least sure waiting item come first."""
    unsure = overridden(scored.answers, scored.exam.labels, log.current()).group_by("note_key")
    order = unsure.agg(flagged=pl.col("confidence").filter("needs_review").min(), least=pl.col("confidence").min())
    keys = order.sort("flagged", "least", "note_key", nulls_last=True)["note_key"].to_list()
    return Queue(
        "review", _in_order(scored.exam, [*keys, *scored.exam.notes["note_key"]]), scored.model.name, scored.answers
    )


def marking_queue(exam: Exam, log: Decisions) -> Queue:
    """The notes marked in earlier sittings, to finish or correct, and then those that will teach a model most."""
    begun = log.current("blind")["note_key"].to_list()
    fresh = notes_to_mark(with_decisions(exam, log.path), NOTES_A_CASE * exam.rubric["case_num"].n_unique())
    ordered = _in_order(exam, [*begun, *fresh])
    if ordered.notes.is_empty():
        raise InputError("Every note is marked already. Train on them with: notescore run EXAM")
    return Queue("mark", ordered)


def audit_queue(exam: Exam, trained_on: pl.DataFrame | None, count: int, model: str | None) -> Queue:
    """A random sample, in proportion from each case, of the notes whose marks the model did not train on.

    The draw ignores confidence and reviews, or it would be biased. It is fixed by the notes, so a stopped audit
    resumes, a larger one extends it, and nobody can draw again for a kinder sample.
    """
    notes = exam.notes.select("note_key", "case_num", "pn_history").filter(WRITTEN)
    if trained_on is not None:
        notes = notes.join(trained_on, on="note_key", how="anti")
    if notes.height < count:
        raise InputError(
            f"--audit {count} is more than the {notes.height} written notes that the model did not train on. "
            "Ask for fewer, or add notes."
        )
    lots = pl.Series([hashlib.sha256(f"audit {key}".encode()).hexdigest() for key in notes["note_key"]])
    depth = ((pl.col("lot").rank() - 0.5) / pl.len()).over("case_num")
    drawn = notes.with_columns(lot=lots).sort(depth, "lot").head(count)
    return Queue("audit", _in_order(exam, drawn["note_key"].to_list()), model)


def _in_order(exam: Exam, keys: list[str]) -> Exam:
    order = pl.DataFrame({"note_key": keys}, {"note_key": pl.String}).unique(maintain_order=True)
    return replace(exam, notes=order.join(exam.notes, on="note_key", maintain_order="left"))
