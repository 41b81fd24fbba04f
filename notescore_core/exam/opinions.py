"""Which of the decisions on one pair holds, and when raters disagree. Each function takes them oldest first."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from notescore_core.exam.spans import Span

Source = Literal["blind", "review"]
Task = Literal["live", "review", "mark", "audit", "double", "settle", "recheck"]


class Decision(NamedTuple):
    id: int
    action: str
    note_key: str
    feature_key: str
    found: bool
    spans: list[Span] | None
    source: Source
    who: str
    made_at: str
    model: str | None
    task: Task | None = None
    comment: str | None = None

    @property
    def is_own_mark(self) -> bool:
        """Neither a verdict on the model's answer nor one on other raters' marks."""
        return self.source == "blind" and self.task != "settle"


def opinions(decisions: Sequence[Decision]) -> list[Decision]:
    """The decisions that nobody has knowingly replaced. The first is the one that holds.

    A decision replaces what its rater could see. So a blind mark never replaces a review, such as an appeal, and in
    double marking a rater replaces only their own mark.
    """
    standing: list[Decision] = []
    for new in decisions:
        replaced = [at for at, old in enumerate(standing) if _replaces(new, old)]
        place = min(replaced, default=len(standing))
        standing = [*standing[:place], new, *(old for old in standing[place:] if not _replaces(new, old))]
    return standing


def _replaces(new: Decision, old: Decision) -> bool:
    if new.source == "review":
        return True
    return old.source == "blind" and (new.task != "double" or new.who == old.who)


def in_dispute(standing: Sequence[Decision]) -> bool:
    """Other words for the same answer are no dispute: the points are the same."""
    return len({decision.found for decision in standing}) > 1


def made_apart(decisions: Sequence[Decision]) -> list[Decision]:
    """Each rater's own blind mark, of those made without sight of another rater's."""
    own: dict[str, Decision] = {}
    for decision in decisions:
        if decision.is_own_mark and (decision.task == "double" or own.keys() <= {decision.who}):
            own[decision.who] = decision
    return list(own.values())
