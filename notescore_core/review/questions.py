"""Review by item: the live grader's questions, put to each rater in turn, and what it learns from the answers."""

from collections import defaultdict
from collections.abc import Collection
from functools import cached_property

import polars as pl

from notescore_core.exam.decisions import Mark, holding, laid_over
from notescore_core.exam.exam import PAIR
from notescore_core.review.contents import Contents, Row
from notescore_core.review.desk import ChangedError, Desk
from notescore_core.review.ledger import Ledger, Pair
from notescore_core.review.views import member_view, rule_view, text_view
from notescore_core.scoring.live.grader import LiveGrader
from notescore_core.scoring.live.questions import next_question
from notescore_core.scoring.live.stopping import Standing, blind_pairs, standing


class Questions:
    def __init__(self, grader: LiveGrader, contents: Contents, ledger: Ledger) -> None:
        self._grader, self._contents, self._ledger = grader, contents, ledger
        self._disputed: set[Pair] = set(contents.queue.exam.disputed[PAIR].rows())  # these are for --settle
        self._on_screen: dict[str, set[Pair]] = {}  # by rater
        self._passed: dict[str, set[Pair]] = defaultdict(set)
        self._decided = holding([])
        self.learn(contents.queue.notes)

    def learn(self, note_keys: Collection[str]) -> None:
        """Tells the grader the marks, of which only those on these notes may have changed."""
        pairs = (pair for key in note_keys for pair in self._contents.pairs(key))
        changed = holding(decision for pair in pairs for decision in self._ledger[pair])
        self._decided = pl.concat([self._decided.filter(~pl.col("note_key").is_in(list(note_keys))), changed])
        marks = laid_over(self._contents.queue.exam.labels, self._decided)
        self._grader.tell(marks)
        self._marked = dict(marks["feature_key"].value_counts().rows())
        vars(self).pop("standing", None)

    @cached_property
    def standing(self) -> Standing:
        return standing(self._grader)

    def ask(self, desk: Desk, item: str | None, passing: bool = False) -> Row:
        """The rater's next question, on `item` if that is given. With `passing`, the last one is put off."""
        shown = self._on_screen.pop(desk.who, set())
        if passing:
            self._passed[desk.who] |= shown
        taken = self._disputed.union(*self._on_screen.values())
        question = (self.standing.blind_due and self._blind(desk, taken)) or self._group(desk, item, taken)
        if not (question or item or self.standing.enough):  # the other raters' items can still be measured
            question = self._blind(desk, taken)
        if question:
            self._on_screen[desk.who] = {(each["key"], question["item"]["key"]) for each in question["members"]}
        items = [self._item(each) for key, each in self._contents.items.items() if key in desk.items]
        return {"question": question, "items": items}

    def answer(self, desk: Desk, marks: list[tuple[str, Mark]], blind: bool) -> str:
        """Saves all the marks, unless any pair has one by now. Returns the name under which they can be undone."""

        def check() -> None:
            for pair in ((key, mark.feature_key) for key, mark in marks):
                if pair not in self._contents.pairs(pair[0]):
                    raise ChangedError("Not saved: the rubric has changed since it was shown. Look again.")
                if others := desk.standing(pair):
                    raise ChangedError(f"Not saved: {others[0].who} has marked one of these meanwhile. Look again.")
                if blind and pair in desk.drafts_seen:
                    raise ChangedError("Not saved: you have seen the draft for this one, so it is no blind check.")

        return desk.save(marks, "blind" if blind else "review", check)

    def _blind(self, desk: Desk, taken: set[Pair]) -> Row | None:
        """From any rater's items, or those of an idle rater, which are the worst, would go unmeasured."""
        for key, item in blind_pairs(self._grader, 1, skip=taken | desk.drafts_seen):
            members = [text_view(self._contents, key) | {"title": "The note"}]
            return {"blind": True, "item": self._item(self._contents.items[item]), "members": members}
        return None

    def _group(self, desk: Desk, item: str | None, taken: set[Pair]) -> Row | None:
        items, passed = desk.items & {item} if item else desk.items, self._passed[desk.who]
        skip = taken | desk.others_pairs
        question = next_question(self._grader, items, skip | passed)
        if not question and passed:  # only these are left
            passed.clear()
            question = next_question(self._grader, items, skip)
        if not question:
            return None
        desk.drafts_seen |= {(member.note_key, question.feature_key) for member in question.members}
        return {
            "blind": False,
            "found": question.found,
            "item": self._item(self._contents.items[question.feature_key]),
            "members": [member_view(self._contents, each, desk.title(each.note_key)) for each in question.members],
        }

    def _item(self, item: Row) -> Row:
        counts = {"marked": self._marked.get(item["feature_key"], 0), "notes": self._contents.sizes[item["case_num"]]}
        return rule_view(item) | {"case": item["case_num"]} | counts
