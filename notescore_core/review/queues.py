"""What the review page asks raters to do, and in which order."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from notescore_core.errors import InputError
from notescore_core.exam.decisions import Decisions
from notescore_core.exam.exam import PAIR, Exam
from notescore_core.exam.opinions import Task
from notescore_core.grades.scored import Scored
from notescore_core.scoring.live.grader import LiveGrader

WRITTEN = pl.col("pn_history").str.strip_chars() != ""


@dataclass(frozen=True)
class Queue:
    task: Task
    exam: Exam  # with the marks in the exam's files
    notes: list[str]  # the keys of those that can be opened, in the order to take them
    asked: pl.DataFrame  # the pairs that need a decision, whether or not they have one yet
    model: str | None = None
    answers: pl.DataFrame | None = None  # given to no blind task, so the page can't show them
    grader: LiveGrader | None = None  # likewise; only a live one has it

    @property
    def shows_answers(self) -> bool:
        return self.task in ("live", "review", "recheck")

    @property
    def anonymous(self) -> bool:
        """An audit is blind to the student too, and a note's id may name them."""
        return self.task in ("audit", "double")


def live_queue(exam: Exam, grader: LiveGrader) -> Queue:
    """Every note and every unmarked pair. The grader says which are worth asking about, and when to stop."""
    keys = exam.notes["note_key"].to_list()
    asked = _unmarked_pairs(exam, keys).join(exam.disputed, on=PAIR, how="anti")
    return Queue("live", exam, keys, asked, "live", grader=grader)


def review_queue(scored: Scored, log: Decisions) -> Queue:
    """Every note, so that any point can be checked. Those with the least sure waiting item come first."""
    exam = scored.exam
    unmarked = scored.answers.join(exam.labels, on=PAIR, how="anti")
    unsure = unmarked.join(log.on(exam), on=PAIR, how="anti").group_by("note_key")
    order = unsure.agg(flagged=pl.col("confidence").filter("needs_review").min(), least=pl.col("confidence").min())
    keys = _once([*order.sort("flagged", "least", "note_key", nulls_last=True)["note_key"], *exam.notes["note_key"]])
    return Queue("review", exam, keys, unmarked.filter("needs_review")[PAIR], scored.model.name, scored.answers)


def marking_queue(exam: Exam, log: Decisions) -> Queue:
    """The notes marked in earlier sittings, to finish or correct, and then the others in the order of the draw."""
    unmarked = _unmarked_pairs(exam, exam.notes["note_key"].to_list()).join(log.on(exam), on=PAIR, how="anti")
    fresh = _drawn(exam.notes.filter(WRITTEN).join(unmarked, on="note_key", how="semi"))
    if not (keys := _once([*log.on(exam, "blind")["note_key"], *fresh])):
        raise InputError("Every note is marked already. Train on them with: notescore run EXAM")
    return Queue("mark", exam, keys, _unmarked_pairs(exam, keys))


def audit_queue(
    exam: Exam, trained_on: pl.DataFrame | None, count: int, model: str | None, double: bool = False
) -> Queue:
    """A random sample, in proportion from each case, of the notes whose marks the model did not train on.

    The draw ignores confidence and reviews, or it would be biased. It is fixed by the notes, so a stopped audit
    resumes, a larger one extends it, and nobody can draw again for a kinder sample.
    """
    notes = exam.notes.select("note_key", "case_num", "pn_history").filter(WRITTEN)
    # Two marks made apart must not replace a third, in the marks file, that neither rater saw.
    for left_out in (trained_on, *((exam.labels, exam.ratings) if double else ())):
        if left_out is not None:
            notes = notes.join(left_out, on="note_key", how="anti")
    if notes.height < count:
        raise InputError(
            f"--audit {count} is more than the {notes.height} written notes that the model did not train on"
            f"{' and the marks file does not mark' if double else ''}. Ask for fewer, or add notes."
        )
    keys = _drawn(notes)[:count]
    return Queue("double" if double else "audit", exam, keys, _unmarked_pairs(exam, keys), model)


def settling_queue(exam: Exam, log: Decisions) -> Queue:
    """The pairs on which raters disagree. The model stays hidden, so that a settled mark can still measure it."""
    disputed = log.disputed(exam)
    if disputed.is_empty():
        raise InputError("No raters disagree on any item, so there is nothing to settle.")
    return Queue("settle", exam, _once(disputed["note_key"]), disputed)


def recheck_queue(exam: Exam, suspects: pl.DataFrame, out_of_fold: pl.DataFrame, model: str) -> Queue:
    """Marks that may be wrong, likeliest first, beside the answers of a model that did not train on them."""
    if suspects.is_empty():
        raise InputError(f"Out of fold, model {model} disputes no mark, so there is nothing to recheck.")
    return Queue("recheck", exam, _once(suspects["note_key"]), suspects[PAIR], model, out_of_fold)


def _drawn(notes: pl.DataFrame) -> list[str]:
    """The notes' keys in a fixed random order, of which every start has the cases in proportion."""
    lots = [hashlib.sha256(f"audit {key}".encode()).hexdigest() for key in notes["note_key"]]
    depth = ((pl.col("lot").rank() - 0.5) / pl.len()).over("case_num")
    drawn = notes.select("note_key", "case_num", lot=pl.Series(lots, dtype=pl.String)).sort(depth, "lot")
    return drawn["note_key"].to_list()


def _unmarked_pairs(exam: Exam, keys: list[str]) -> pl.DataFrame:
    notes = exam.notes.filter(pl.col("note_key").is_in(keys)).select("note_key", "case_num")
    return notes.join(exam.rubric, on="case_num").join(exam.labels, on=PAIR, how="anti")[PAIR]


def _once(keys: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(keys))
