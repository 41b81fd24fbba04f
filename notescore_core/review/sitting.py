"""One run of the review server: a queue, dealt out to the desks of its raters."""

from collections.abc import Callable, Sequence

from notescore_core.exam.decisions import Decisions
from notescore_core.review.contents import Contents
from notescore_core.review.dealing import Deal, deal
from notescore_core.review.desk import Desk
from notescore_core.review.ledger import Ledger
from notescore_core.review.questions import Questions
from notescore_core.review.queues import Queue
from notescore_core.review.search import Search


class Sitting:
    """`scoring` tells one scoring of the folder under review from the next, for which the queue is made again."""

    def __init__(
        self,
        make_queue: Callable[[], Queue],
        log: Decisions,
        raters: Sequence[str],
        by: Deal = "case",
        scoring: Callable[[], object] = lambda: None,
    ) -> None:
        self._make_queue, self._log, self._raters, self._by, self._scoring = make_queue, log, raters, by, scoring
        self.notice: str | None = None
        self._begin(scoring())

    def desk(self, who: str) -> Desk:
        """A rater's desk, with every decision made so far, here or elsewhere."""
        if (scoring := self._scoring()) != self._begun_for:
            self._begin_again(scoring)
        self.catch_up()
        return self.desks[who]

    @property
    def waiting(self) -> int:
        return sum(desk.waiting for desk in self.desks.values())

    def _begin(self, scoring: object) -> None:
        queue = self._make_queue()
        contents, ledger = Contents(queue), Ledger(self._log, queue.exam.notes)
        owners = deal(queue, ledger, self._raters, self._by, lambda pair: contents.waits(pair, ledger[pair], ""))
        self.queue, self.search, self._ledger, self._begun_for = queue, Search(queue), ledger, scoring
        self.questions = Questions(queue.grader, contents, ledger) if queue.grader else None
        self.desks = {who: Desk(contents, ledger, owners, who, self.catch_up) for who in self._raters}

    def _begin_again(self, scoring: object) -> None:
        before = self._log.on(self.queue.exam).height
        self._begin(scoring)
        self.notice = "The folder has been scored again, and this page shows the new scores."
        if (lapsed := before - self._log.on(self.queue.exam).height) > 0:
            self.notice += f" Its files lack {lapsed:,} earlier decisions, whose notes or items have changed or gone."

    def catch_up(self) -> None:
        changed = self._ledger.catch_up()
        if changed and self.questions:
            self.questions.learn(changed)
        for key in changed:
            for desk in self.desks.values():
                desk.recount(key)
