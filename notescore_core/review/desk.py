"""One person working through a queue: what the page shows for a note, and what happens to a decision."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from notescore_core.errors import InputError
from notescore_core.exam.decisions import Decisions, Mark
from notescore_core.exam.exam import PAIR
from notescore_core.exam.identity import canonical_id
from notescore_core.exam.spans import merge_spans
from notescore_core.grades.grades import overridden
from notescore_core.grades.students import own_columns
from notescore_core.review.queues import Queue


class Desk:
    def __init__(self, queue: Queue, log: Decisions, who: str) -> None:
        self.queue, self.log, self.who = queue, log, who
        self._notes = queue.exam.notes
        self._keys: list[str] = self._notes["note_key"].to_list()
        self._places = {key: place for place, key in enumerate(self._keys)}
        self._answers = self._unanswered() if queue.answers is None else queue.answers
        asked = self._answers.filter("needs_review").join(queue.exam.labels, on=PAIR, how="anti")
        if not self._blind:
            asked = asked.join(log.current("blind"), on=PAIR, how="anti")
        self._asked = asked.height
        waiting = asked.join(self._decisions(), on=PAIR, how="anti").group_by("note_key").len()
        self._waiting: dict[str, int] = dict.fromkeys(self._keys, 0) | dict(waiting.iter_rows())

    def progress(self) -> dict[str, int]:
        return {"asked": self._asked, "waiting": sum(self._waiting.values())}

    def view(self, key: str) -> dict[str, Any]:
        note, place = self._note(key), self._places[key]
        items = self._items(key)
        self._waiting[key] = sum(item["waiting"] for item in items)
        return {
            "key": key,
            "pn_num": note["pn_num"],
            "case_num": note["case_num"],
            "text": note["pn_history"],
            # Blind marking is blind to the student too, and to any grade that the user's columns hold.
            "details": [(name, note[name]) for name in own_columns(self._notes) if note[name] and not self._blind],
            "items": items,
            "place": place,
            "places": len(self._keys),
            "previous": self._keys[place - 1],
            "next": self._keys[(place + 1) % len(self._keys)],
        }

    def next_waiting(self, after: str | None) -> str:
        return next((key for key in self._following(after) if self._waiting[key]), after or self._keys[0])

    def find(self, query: str, after: str | None) -> str:
        """The next note with this id; else the next with these words as, or else in, one of the user's columns."""
        words = query.strip().lower()
        own = [pl.nth(self._notes.columns.index(name)).str.to_lowercase() for name in own_columns(self._notes)]
        for matches in (
            pl.col("pn_num").map_elements(canonical_id, pl.String).str.to_lowercase() == canonical_id(words),
            pl.any_horizontal(False, *(column == words for column in own)),
            pl.any_horizontal(False, *(column.str.contains(words, literal=True) for column in own)),
        ):
            if found := set(self._notes.filter(matches)["note_key"]):
                return next(key for key in self._following(after) if key in found)
        raise InputError("No note here has that id or student.")

    def decide(self, key: str, marks: list[Mark]) -> str:
        """Saves the marks, and returns the name under which the log can undo them."""
        length, features = len(self._note(key)["pn_history"]), {item["key"] for item in self._items(key)}
        for mark in marks:
            if mark.feature_key not in features:
                raise InputError("That item is not in this note's rubric. Reload the page.")
            if not all(0 <= start < end <= length for start, end in mark.spans or []):
                raise InputError("The selection lies outside the note. Reload the page.")
        tidy = [Mark(m.feature_key, m.found, (merge_spans(m.spans or []) or None) if m.found else []) for m in marks]
        return self.log.add(key, tidy, self.queue.source, self.who, self.queue.model)

    @property
    def _blind(self) -> bool:
        return self.queue.source == "blind"

    def _decisions(self, key: str | None = None) -> pl.DataFrame:
        """A blind marker does not see review decisions, which echo the model."""
        decisions = self.log.on(self.queue.exam, "blind" if self._blind else None)
        return decisions.filter(note_key=key) if key else decisions

    def _note(self, key: str) -> dict[str, Any]:
        if key not in self._places:
            raise InputError("That note is not in this queue. Reload the page.")
        return self._notes.row(self._places[key], named=True)

    def _following(self, key: str | None) -> Iterable[str]:
        start = self._places.get(key or "", -1) + 1
        return self._keys[start:] + self._keys[:start]

    def _items(self, key: str) -> list[dict[str, Any]]:
        this_note, decisions = pl.col("note_key") == key, self._decisions(key)
        settled = overridden(self._answers.filter(this_note), self.queue.exam.labels.filter(this_note), decisions)
        who = pl.when(pl.col("decided_by") == "file").then(pl.lit("labels file")).otherwise("who")
        return (
            self.queue.exam.rubric.join(settled, on="feature_key", maintain_order="left")
            .join(decisions.select("feature_key", "who"), on="feature_key", how="left", maintain_order="left")
            .select(
                *("points", "found", "spans", "confidence"),
                key="feature_key",
                text="feature_text",
                waiting="needs_review",
                decided_by=who,
            )
            .to_dicts()
        )

    def _unanswered(self) -> pl.DataFrame:
        """Blind marking is a review of answers that are all blank."""
        pairs = self._notes.select("note_key", "case_num").join(self.queue.exam.rubric, on="case_num")
        return pairs.select(
            *PAIR,
            found=pl.lit(None, pl.Boolean),
            spans=pl.lit(None, self.queue.exam.labels.schema["spans"]),
            confidence=pl.lit(None, pl.Float64),
            needs_review=True,
        )
