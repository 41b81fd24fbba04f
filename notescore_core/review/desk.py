"""One rater's part of a sitting: what waits for them, what they see of a note, and what happens to a decision."""

from collections import defaultdict
from collections.abc import Callable
from itertools import groupby, islice
from typing import Any

from notescore_core.errors import InputError
from notescore_core.exam.decisions import Mark
from notescore_core.exam.opinions import Decision, Source
from notescore_core.exam.spans import merge_spans
from notescore_core.review.contents import Contents, Row
from notescore_core.review.dealing import Owners
from notescore_core.review.ledger import Ledger, Pair
from notescore_core.review.views import item_view, note_view


class ChangedError(InputError):
    """What the rater acted on is no longer what the page showed."""


class Desk:
    def __init__(
        self, contents: Contents, ledger: Ledger, owners: Owners, who: str, catch_up: Callable[[], None]
    ) -> None:
        self.queue, self.who = contents.queue, who
        self._contents, self._ledger, self._owners, self._catch_up = contents, ledger, owners, catch_up
        self._share: dict[str, list[Pair]] = defaultdict(list)
        for pair in (pair for pair, raters in owners.items() if who in raters):
            self._share[pair[0]].append(pair)
        # A third mark would not be part of double marking. In any other task every note can be checked.
        self._keys = [key for key in self.queue.notes if key in self._share or self.queue.task != "double"]
        self._places = {key: place for place, key in enumerate(self._keys)}
        self.asked = sum(map(len, self._share.values()))
        self._waiting: dict[str, int] = {}
        for key in self._share:
            self.recount(key)

    @property
    def waiting(self) -> int:
        return sum(self._waiting.values())

    def recount(self, key: str) -> None:
        if key in self._share:
            self._waiting[key] = sum(map(self._waits, self._share[key]))

    def next_waiting(self, after: str | None) -> str:
        if not self._keys:
            raise InputError("Other raters have all of these notes. There is nothing for you to mark.")
        place = self._places.get(after or "", -1)
        following = self._keys[place + 1 :] + self._keys[: place + 1]
        return next((key for key in following if self._waiting.get(key)), self._keys[max(place, 0)])

    def view(self, key: str) -> dict[str, Any]:
        note, place = self._note(key), self._places[key]
        return note_view(self._contents, note, self._items(note)) | {
            "title": self._title(note),
            "place": place,
            "places": len(self._keys),
            "previous": self._keys[place - 1],
            "next": self._keys[(place + 1) % len(self._keys)],
        }

    def decide(self, key: str, marks: list[Mark], seen: dict[str, str]) -> str:
        """Saves the marks, unless an item is no longer as `seen`. Returns the name under which they can be undone."""
        note = self._note(key)
        if not all(0 <= start < end <= len(note["pn_history"]) for mark in marks for start, end in mark.spans or []):
            raise InputError("The selection lies outside the note. Reload the page.")

        def check() -> None:
            self._catch_up()
            items = {item["key"]: item for item in self._items(note)}
            for item in (items.get(mark.feature_key) for mark in marks):
                if not item or item["seen"] != seen.get(item["key"]):
                    by = f" ({item['decided_by']})" if item and item["decided_by"] else ""
                    what = f"“{item['text']}”" if item else "The rubric"
                    raise ChangedError(f"Not saved: {what} has changed since it was shown{by}. Look again.")

        tidy = [
            Mark(m.feature_key, m.found, (merge_spans(m.spans or []) or None) if m.found else [], m.comment or None)
            for m in marks
        ]
        source, queue = self._source(key, marks), self.queue
        action = self._ledger.log.add(key, tidy, source, self.who, queue.model, queue.task, check)
        self._catch_up()
        return action

    def undo(self, action: str) -> None:
        if not any(decision.action == action for decision in self._ledger.decisions.values() if self._own(decision)):
            raise ChangedError("That decision is not yours, or is undone already.")
        self._ledger.log.undo(action)
        self._catch_up()

    def recent(self, count: int) -> list[dict[str, Any]]:
        """This rater's last key presses in this task, newest first."""
        own = filter(self._own, reversed(self._ledger.decisions.values()))
        return [self._summary(list(made)) for _, made in islice(groupby(own, lambda each: each.action), count)]

    def _summary(self, made: list[Decision]) -> dict[str, Any]:
        first, note = made[-1], self._note(made[-1].note_key)
        items = {item["key"]: item for item in self._items(note)}
        item = items.get(first.feature_key, {"text": "an item since reworded", "opinions": []})
        what = item["text"] if len(made) == 1 else f"{len(made)} items"
        return {
            "action": first.action,
            "note": first.note_key,
            "item": first.feature_key,
            "made_at": first.made_at,
            "summary": f"{self._title(note)}: {'found' if first.found else 'not found'} · {what}",
            "replaced": first.id not in [opinion["id"] for opinion in item["opinions"]],
        }

    def _own(self, decision: Decision) -> bool:
        return decision.who == self.who and decision.task == self.queue.task and decision.note_key in self._places

    def _source(self, key: str, marks: list[Mark]) -> Source:
        """Whoever has seen a review has seen the model through it."""
        shown = (each for mark in marks for each in self._standing((key, mark.feature_key)))
        return "review" if self.queue.task == "review" or any(each.source == "review" for each in shown) else "blind"

    def _note(self, key: str) -> Row:
        if key not in self._places:
            raise ChangedError("Nothing was saved: that note has changed, or is no longer in this queue.")
        return self._contents.notes[key][0]

    def _title(self, note: Row) -> str:
        name = f"{self._places[note['note_key']] + 1} of the sample" if self.queue.anonymous else note["pn_num"]
        return f"Note {name} · case {note['case_num']}"

    def _standing(self, pair: Pair) -> list[Decision]:
        return self._contents.standing(pair, self._ledger[pair], self.who)

    def _waits(self, pair: Pair) -> bool:
        return self._contents.waits(pair, self._ledger[pair], self.who)

    def _items(self, note: Row) -> list[Row]:
        answers = {answer["feature_key"]: answer for answer in self._contents.answers[note["note_key"]]}
        items = []
        for item in self._contents.rubrics[note["case_num"]]:
            pair = note["note_key"], item["feature_key"]
            owners = self._owners.get(pair, ()) if self._waits(pair) else ()
            items.append(
                item_view(self.queue.task, item, answers.get(pair[1], {}), self._standing(pair))
                | {"waiting": self.who in owners, "dealt_to": owners[0] if owners and self.who not in owners else None}
            )
        return items
