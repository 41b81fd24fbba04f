"""Shares out a queue's work, so that no two raters meet, or so that exactly two mark each note apart."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Literal

from notescore_core.review.ledger import Ledger, Pair
from notescore_core.review.queues import Queue

Deal = Literal["case", "item"]
Owners = dict[Pair, Sequence[str]]
UNEVEN = 1.25  # times a fair share, beyond which a case or an item is split between raters


def deal(queue: Queue, ledger: Ledger, raters: Sequence[str], by: Deal, waits: Callable[[Pair], bool]) -> Owners:
    """Whose each asked pair is. What still waits is dealt afresh; the rest stays with whoever decided it."""
    places = {key: place for place, key in enumerate(queue.notes)}
    pairs: list[Pair] = sorted(queue.asked.rows(), key=lambda pair: (places[pair[0]], pair[1]))
    if queue.task == "double":
        return _twice(pairs, ledger, raters)
    cases = dict(queue.exam.rubric["feature_key", "case_num"].rows())
    owners: Owners = {}
    piles: dict[str, list[Pair]] = defaultdict(list)
    for pair in pairs:
        if waits(pair):
            piles[pair[1] if by == "item" else cases[pair[1]]].append(pair)
        else:
            owners[pair] = [next((each.who for each in ledger[pair] if each.who in raters), raters[0])]
    for rater, hand in zip(raters, _hands(list(piles.values()), len(raters)), strict=True):
        owners |= dict.fromkeys(hand, (rater,))
    return owners


def _hands(piles: list[list[Pair]], count: int) -> list[list[Pair]]:
    """Whole piles where that is even enough, for then one rater judges all the students on an item."""
    hands: list[list[Pair]] = [[] for _ in range(count)]
    for pile in sorted(piles, key=len, reverse=True):
        min(hands, key=len).extend(pile)
    total = sum(map(len, piles))
    if max(map(len, hands)) <= UNEVEN * total / count:
        return hands
    hands, dealt = [[] for _ in range(count)], 0
    for note in (list(pairs) for pile in piles for _, pairs in groupby(pile, key=lambda pair: pair[0])):
        hands[dealt * count // total] += note
        dealt += len(note)
    return hands


def _twice(pairs: list[Pair], ledger: Ledger, raters: Sequence[str]) -> Owners:
    """A note stays with the raters who began it. The others go to the least busy, and to changing partners."""
    owners: Owners = {}
    load: Counter[str] = Counter()
    met: Counter[frozenset[str]] = Counter()
    for note in (list(group) for _, group in groupby(pairs, key=lambda pair: pair[0])):
        marks = (each for pair in note for each in ledger[pair] if each.is_own_mark)
        two = list(dict.fromkeys(each.who for each in sorted(marks)))[:2]
        while len(two) < 2 and (free := [rater for rater in raters if rater not in two]):
            two.append(min(free, key=lambda rater: (load[rater], met[frozenset([*two, rater])])))
        load.update(two)
        met[frozenset(two)] += 1
        owners |= dict.fromkeys(note, two)
    return owners
