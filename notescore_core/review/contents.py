"""A queue's notes, items, file marks and answers, ready to be looked up one note at a time."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

import polars as pl

from notescore_core.exam.opinions import Decision, in_dispute, opinions
from notescore_core.exam.points import note_totals
from notescore_core.exam.sections import section_ranges
from notescore_core.grades.wording import READABLE
from notescore_core.review.ledger import Pair
from notescore_core.review.queues import Queue

Row = dict[str, Any]


class ByNote:
    """A table's rows for one note. A slice costs a hundredth of a filter, and no row is converted until asked for."""

    def __init__(self, table: pl.DataFrame) -> None:
        self._table = table.sort("note_key", maintain_order=True)
        runs = self._table.with_row_index().group_by("note_key").agg(pl.col("index").min(), pl.len())
        self._runs = {key: (first, count) for key, first, count in runs.rows()}

    def __getitem__(self, key: str) -> list[Row]:
        return self._table.slice(*self._runs[key]).to_dicts() if key in self._runs else []


class Contents:
    def __init__(self, queue: Queue) -> None:
        exam = queue.exam
        self.queue = queue
        self.notes, self.sections = ByNote(exam.notes), ByNote(section_ranges(exam.notes))
        self._answers = ByNote(exam.labels.clear() if queue.answers is None else queue.answers)
        self._cases: dict[str, str] = dict(exam.notes["note_key", "case_num"].rows())
        self.sizes = Counter(self._cases.values())
        self.items = {item["feature_key"]: item for item in exam.rubric.with_columns(wording=READABLE).to_dicts()}
        self.rubrics: dict[str, list[Row]] = defaultdict(list)
        for item in self.items.values():
            self.rubrics[item["case_num"]].append(item)
        self._marks = ByNote(pl.concat([exam.labels, exam.disputed], how="diagonal"))
        self.points = cache(self._points)

    def pairs(self, key: str) -> list[Pair]:
        return [(key, item["feature_key"]) for item in self.rubrics[self._cases[key]]] if key in self._cases else []

    def answers(self, key: str) -> dict[str, Row]:
        """By item, the model's answers or the live grader's drafts. A blind task has neither."""
        if not self.queue.grader:
            return {answer["feature_key"]: answer for answer in self._answers[key]}
        return {
            item: {
                "found": draft.found,
                "spans": draft.spans if draft.found else [],
                "nearest": draft.spans,
                "confidence": draft.chance if draft.found else 1 - draft.chance,
                "reason": draft.reason,
            }
            for item, draft in self.queue.grader.drafts(key).items()
        }

    def standing(self, pair: Pair, decisions: Sequence[Decision], who: str) -> list[Decision]:
        """The opinions on the pair that `who` may see in this task. With no decision, those in the marks file."""
        if self.queue.task == "double":
            return opinions([decision for decision in decisions if decision.who == who and decision.is_own_mark])
        if self.queue.task in ("mark", "audit"):  # a review echoes the model
            decisions = [decision for decision in decisions if decision.source == "blind"]
        return opinions(decisions) or [
            _from_file(mark) for mark in self._marks[pair[0]] if mark["feature_key"] == pair[1]
        ]

    def waits(self, pair: Pair, decisions: Sequence[Decision], who: str) -> bool:
        """Whether an asked pair still needs a decision."""
        standing = self.standing(pair, decisions, who)
        if self.queue.task == "recheck":  # the mark in question may be a blind decision
            return not any(each.source == "review" for each in standing)
        return in_dispute(standing) if self.queue.task == "settle" else not any(each.id for each in standing)

    def _points(self, case: str, found: frozenset[str]) -> tuple[float, float]:
        """What a note with these items earns, and the most that it could."""
        rubric = self.queue.exam.rubric.filter(case_num=case)
        pairs = rubric.select("feature_key", note_key=pl.lit(""), found=pl.col("feature_key").is_in(list(found)))
        return note_totals(pairs, rubric)["points", "max_points"].row(0)


def _from_file(mark: Row) -> Decision:
    who = f"{mark['rater']}, marks file" if mark["rater"] else "marks file"
    return Decision(0, "", mark["note_key"], mark["feature_key"], mark["found"], mark["spans"], "blind", who, "", None)
