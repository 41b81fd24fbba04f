"""The log's decisions, kept in memory and in step with whoever else writes to it."""

from collections import defaultdict

import polars as pl

from notescore_core.errors import NotescoreError
from notescore_core.exam.decisions import Decisions, Stamp, followed
from notescore_core.exam.opinions import Decision

Pair = tuple[str, str]


class Ledger:
    def __init__(self, log: Decisions, notes: pl.DataFrame) -> None:
        self.log, self._notes = log, notes
        self.decisions: dict[int, Decision] = {}  # by id, oldest first
        self._by_pair: dict[Pair, list[Decision]] = defaultdict(list)
        self._stamp: Stamp = {"revision": 0}
        self._last_id = 0
        self.catch_up()

    def __getitem__(self, pair: Pair) -> list[Decision]:
        return self._by_pair.get(pair, [])

    def catch_up(self) -> set[str]:
        """Reads what is new, and returns the keys of the notes that it bears on."""
        stamp = self.log.stamp()
        if stamp == self._stamp:
            return set()
        if not self.log.holds(self._stamp):
            raise NotescoreError(f"{self.log.path} was removed or replaced. Put it back, and start the review again.")
        new = followed(self.log.made(since=self._last_id), self._notes)
        for decision in new:
            self.decisions[decision.id], self._last_id = decision, decision.id
            self._by_pair[decision.note_key, decision.feature_key].append(decision)
        undone = [self.decisions.pop(id) for id in self.log.undone() if id in self.decisions]
        for decision in undone:
            self._by_pair[decision.note_key, decision.feature_key].remove(decision)
        self._stamp = stamp
        return {decision.note_key for decision in (*new, *undone)}
