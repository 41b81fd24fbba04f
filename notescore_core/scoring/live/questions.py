"""Which phrases to show faculty next."""

from collections.abc import Collection, Set
from typing import NamedTuple

import numpy as np
import polars as pl

from notescore_core.exam.spans import Span
from notescore_core.scoring.live.grader import Column, LiveGrader
from notescore_core.statements.context import DENIED, OPENS_DENIED

MOST_MEMBERS = 12
ALIKE = 0.6  # the least cosine of a member and the phrase that leads its group
LEADS = 24  # the pairs most worth asking about, around each of which a group is tried
POOL = 150  # an item's pairs from which its groups are filled
SETTLED = 0.02  # a pair in less doubt is not worth reading
OTHERS, WORTH_SHOWING = 2, -4.0  # how many more of a member's phrases are shown, and from which log-odds
NEAR_PASS = 0.15  # of a student's points
UNMIXED = ("polarity", "person", "certainty", "side", "number")

Pair = tuple[str, str]


class Member(NamedTuple):
    note_key: str
    span: Span
    sentence: Span
    chance: float
    others: list[Span]  # the note's next likeliest phrases


class Question(NamedTuple):
    feature_key: str
    found: bool  # the draft for every member
    members: list[Member]


def next_question(
    grader: LiveGrader, items: Collection[str] | None = None, skip: Set[Pair] = frozenset()
) -> Question | None:
    """The group of like phrases that settles most for the keys that it takes. None once nothing is left to ask."""
    doubt = np.minimum(grader.chance, 1 - grader.chance)
    worth = np.where(open_pairs(grader, items, skip) & (grader.chance > 0), doubt * _stakes(grader), -1)
    leads = [row for row in np.argsort(-worth, kind="stable")[:LEADS].tolist() if worth[row] >= 0]
    if not leads:
        return None
    columns = [grader.columns[key] for key in grader.pairs["feature_key"].gather(leads)]
    groups = [_group(grader, column, lead, worth) for column, lead in zip(columns, leads, strict=True)]
    # One key answers the group, and one more takes out each member that the draft has wrong.
    best = int(np.argmax([worth[rows].sum() / (1 + doubt[rows[1:]].sum()) for rows in groups]))
    members = [_member(columns[best], row, float(grader.chance[row])) for row in groups[best]]
    return Question(columns[best].key, members[0].chance > 0.5, members)


def open_pairs(grader: LiveGrader, items: Collection[str] | None, skip: Set[Pair]) -> np.ndarray:
    unmarked = ~grader.marked
    for key in () if items is None else grader.columns.keys() - set(items):
        unmarked[grader.columns[key].rows] = False
    for note, key in skip:
        if (column := grader.columns.get(key)) and note in column.item.cohort.places:
            unmarked[column.rows.start + column.item.cohort.places[note]] = False
    return unmarked


def _stakes(grader: LiveGrader) -> np.ndarray:
    """An answer counts by its item's points, and for more if it could decide a pass, or is among its item's first."""
    rubric = grader.exam.rubric.unique("feature_key")
    size = pl.col("points").abs()
    rubric = rubric.select(
        "feature_key", "points", stake=(size / size.mean()).fill_nan(1).clip(0.1) + pl.col("critical")
    )
    table = grader.pairs.with_columns(chance=np.where(grader.marked, grader.found, grader.chance), marked=grader.marked)
    stake = pl.col("stake") * (1 + 1 / (1 + pl.col("marked").sum().over("feature_key")))
    if (pass_percent := grader.exam.grading.pass_percent) is not None:
        earned, most = (pl.col("points") * pl.col("chance")).sum(), pl.col("points").clip(0).sum()
        gap = (earned / most).over("student").fill_nan(0) - pass_percent / 100
        whose = pl.coalesce(*{"student"} & set(grader.exam.notes.columns), "note_key")
        students = grader.exam.notes.select("note_key", student=whose).unique("note_key")
        table = table.join(students, on="note_key", maintain_order="left")
        stake *= 1 + (-((gap / NEAR_PASS) ** 2)).exp()
    return table.join(rubric, on="feature_key", maintain_order="left").select(stake).to_series().to_numpy()


def _group(grader: LiveGrader, column: Column, lead: int, worth: np.ndarray) -> list[int]:
    cohort, first = column.item.cohort, column.rows.start
    pool = first + np.argsort(-worth[column.rows], kind="stable")[:POOL]
    chance = grader.chance[pool]
    pool = pool[(worth[pool] >= 0) & (np.abs(chance - 0.5) < 0.5 - SETTLED) & (pool != lead)]
    pool = pool[(grader.chance[pool] > 0.5) == (grader.chance[lead] > 0.5)]
    leading, phrases = column.weighed.phrase_NK[lead - first, 0], column.weighed.phrase_NK[pool - first, 0]
    alike = cohort.vectors_TD[cohort.text_P[phrases]] @ cohort.vectors_TD[cohort.text_P[leading]] >= ALIKE
    said = _said(cohort.traits[cohort.traits_P[leading]])
    same = [
        int(row)
        for row, traits in zip(pool[alike], cohort.traits_P[phrases[alike]], strict=True)
        if _said(cohort.traits[traits]) == said
    ]
    return [lead, *same][:MOST_MEMBERS]


def _said(traits: set[str]) -> set[str]:
    return {DENIED if trait == OPENS_DENIED else trait for trait in traits if trait.startswith(UNMIXED)}


def _member(column: Column, row: int, chance: float) -> Member:
    cohort, note = column.item.cohort, row - column.rows.start
    phrases = column.weighed.phrase_NK[note]
    start, end = cohort.sentence_P2[phrases[0]].tolist()
    spans = [(first, last) for first, last in cohort.span_P2[phrases].tolist()]
    others: list[Span] = []
    for (first, last), odds in zip(spans, column.weighed.odds_NK[note], strict=True):
        if odds > WORTH_SHOWING and all(last <= low or high <= first for low, high in [(start, end), *others]):
            others.append((first, last))
    return Member(cohort.note_keys[note], spans[0], (start, end), chance, others[:OTHERS])
