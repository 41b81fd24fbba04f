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
        self.items = {item for pairs in self._share.values() for _, item in pairs}
        self.others_pairs = {pair for pair, raters in owners.items() if pair[1] in self.items and who not in raters}
        self.drafts_seen: set[Pair] = set()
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
        self.drafts_seen.update(self._contents.pairs(key))
        return note_view(self._contents, note, self._items(note)) | {
            "title": self.title(key),
            "place": place,
            "places": len(self._keys),
            "previous": self._keys[place - 1],
            "next": self._keys[(place + 1) % len(self._keys)],
        }

    def decide(self, key: str, marks: list[Mark], seen: dict[str, str]) -> str:
        """Saves the marks, unless an item is no longer as `seen`. Returns the name under which they can be undone."""

        def check() -> None:
            items = {item["key"]: item for item in self._items(self._note(key))}
            for item in (items.get(mark.feature_key) for mark in marks):
                if not item or item["seen"] != seen.get(item["key"]):
                    by = f" ({item['decided_by']})" if item and item["decided_by"] else ""
                    what = f"“{item['text']}”" if item else "The rubric"
                    raise ChangedError(f"Not saved: {what} has changed since it was shown{by}. Look again.")

        return self.save([(key, mark) for mark in marks], self._source(key, marks), check)

    def save(self, marks: list[tuple[str, Mark]], source: Source, check: Callable[[], None]) -> str:
        """`check` sees every decision made so far, and may raise to refuse these."""
        for key, mark in marks:
            length = len(self._note(key)["pn_history"])
            if not all(0 <= start < end <= length for start, end in mark.spans or []):
                raise InputError("The selection lies outside the note. Reload the page.")

        def checked() -> None:
            self._catch_up()
            check()

        tidy = [(key, _tidy(mark)) for key, mark in marks]
        action = self._ledger.log.add_all(tidy, source, self.who, self.queue.model, self.queue.task, checked)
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
        first, notes = made[-1], len({each.note_key for each in made})
        item = self._contents.items.get(first.feature_key, {"wording": "an item since reworded"})
        where, what = self.title(first.note_key), item["wording"]
        answer = "found" if first.found else "not found"
        if notes > 1:
            found = sum(each.found for each in made)
            where, answer = f"{notes} notes", answer if found in (0, notes) else f"found in {found}"
        elif len(made) > 1:
            what = f"{len(made)} items"
        return {
            "action": first.action,
            "note": first.note_key,
            "item": first.feature_key,
            "made_at": first.made_at,
            "summary": f"{where}: {answer} · {what}",
            "replaced": first.id not in [each.id for each in self.standing((first.note_key, first.feature_key))],
        }

    def _own(self, decision: Decision) -> bool:
        return decision.who == self.who and decision.task == self.queue.task and decision.note_key in self._places

    def _source(self, key: str, marks: list[Mark]) -> Source:
        """Whoever has seen a review has seen the model through it."""
        shown = (each for mark in marks for each in self.standing((key, mark.feature_key)))
        return "review" if self.queue.shows_answers or any(each.source == "review" for each in shown) else "blind"

    def _note(self, key: str) -> Row:
        if key not in self._places:
            raise ChangedError("Nothing was saved: that note has changed, or is no longer in this queue.")
        return self._contents.notes[key][0]

    def title(self, key: str) -> str:
        note = self._note(key)
        name = f"{self._places[key] + 1} of the sample" if self.queue.anonymous else note["pn_num"]
        return f"Note {name} · case {note['case_num']}"

    def standing(self, pair: Pair) -> list[Decision]:
        return self._contents.standing(pair, self._ledger[pair], self.who)

    def _waits(self, pair: Pair) -> bool:
        return self._contents.waits(pair, self._ledger[pair], self.who)

    def _items(self, note: Row) -> list[Row]:
        answers = self._contents.answers(note["note_key"])
        items = []
        for item in self._contents.rubrics[note["case_num"]]:
            pair = note["note_key"], item["feature_key"]
            owners = self._owners.get(pair, ()) if self._waits(pair) else ()
            items.append(
                item_view(self.queue.task, item, answers.get(pair[1], {}), self.standing(pair))
                | {"waiting": self.who in owners, "dealt_to": owners[0] if owners and self.who not in owners else None}
            )
        return items


def _tidy(mark: Mark) -> Mark:
    spans = (merge_spans(mark.spans or []) or None) if mark.found else []
    return Mark(mark.feature_key, mark.found, spans, mark.comment or None)
