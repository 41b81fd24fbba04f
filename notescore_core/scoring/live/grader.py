"""An exam's drafts, kept up to date with the marks."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit, logit

from notescore_core.exam.exam import LABELS, PAIR, SPANS, Exam, rubric_features
from notescore_core.exam.home import Home
from notescore_core.exam.sections import evidence_ranges
from notescore_core.exam.spans import Span
from notescore_core.scoring.calibration import REVIEW_BOUNDS
from notescore_core.scoring.live.cohort import Cohort
from notescore_core.scoring.live.embeddings import Embeddings, Progress
from notescore_core.scoring.live.evidence import LiveItem
from notescore_core.scoring.live.examples import PairMark
from notescore_core.scoring.live.weighing import NEVER, Weighed, adjusted, weigh
from notescore_core.scoring.live.wording import CONFLICTS, Wording
from notescore_core.scoring.note_flags import NoteFlags, flagged
from notescore_core.statements.expectation import REASONS

UNTAUGHT = "No note has been marked for this item yet."
SUREST = 1e-3  # chances are taken to lie no nearer than this to 0 or 1


class Draft(NamedTuple):
    found: bool
    spans: list[Span]  # the likeliest phrase, found or not
    chance: float
    reason: str | None


class Opinion(NamedTuple):
    odds: float  # the pair's log-odds
    spans_K2: np.ndarray  # the likeliest phrases, best first
    odds_K: np.ndarray  # and theirs, to compare with each other


class Trained(NamedTuple):
    """What a trained model adds."""

    answers: pl.DataFrame  # as `Scorer.predict` gives them, for the items that it knows
    seen: pl.DataFrame  # `note_key` of those whose marks it learned from: its answers there show nothing of its worth


@dataclass
class Column:
    """One item, over its case's notes in the order of its `Cohort`."""

    key: str
    item: LiveItem
    rows: slice  # of the grader's pairs
    marks: dict[int, PairMark] = field(default_factory=dict)
    weighed: Weighed = field(init=False)

    def learn(self) -> None:
        """Where most yeses have no words, a second pass takes those that the first finds likeliest."""
        self.weighed = weigh(self.item.evidence(self.marks))
        wordless = [note for note, mark in self.marks.items() if mark.found and not mark.spans]
        if 2 * len(wordless) > sum(mark.found for mark in self.marks.values()):
            placed = {note: PairMark(True, (span,)) for note in wordless if (span := self.span(note))}
            self.weighed = weigh(self.item.evidence(self.marks | placed))

    def span(self, note: int, rank: int = 0) -> Span | None:
        if self.weighed.odds_NK[note, rank] == NEVER:
            return None
        start, end = self.item.cohort.span_P2[self.weighed.phrase_NK[note, rank]].tolist()
        return start, end


class LiveGrader:
    """Its answers depend on the notes, the rubric and the marks, and not on the order in which the marks were made."""

    def __init__(
        self,
        exam: Exam,
        home: Home | None = None,
        progress: Progress | None = None,
        trained: Trained | None = None,
        whole: bool = True,  # False: the exam has other notes too, whose embeddings the home should keep
    ) -> None:
        self.exam, self.trained = exam, trained
        embeddings = Embeddings.of(exam, home.root if home and home.root.is_dir() else None, progress, whole)
        self.columns: dict[str, Column] = {}
        keys, count = [], 0
        for key, item in _items(exam, embeddings):
            self.columns[key] = Column(key, item, slice(count, count := count + len(item.cohort.notes)))
            keys += [(note, key) for note in item.cohort.note_keys]
        self.pairs = pl.DataFrame(keys, dict.fromkeys(PAIR, pl.String), orient="row").with_row_index("row")
        self._item = self.pairs["feature_key"].rle_id().to_numpy().astype(np.intp)
        self._model = np.full(count, np.nan)
        if trained:
            theirs = self.pairs.join(trained.answers.unique(PAIR), on=PAIR)
            sure = logit(theirs["confidence"].to_numpy().astype(float).clip(SUREST, 1 - SUREST))
            self._model[theirs["row"]] = np.where(theirs["found"], sure, -sure)
        self._seen = self.pairs["note_key"].is_in(trained.seen["note_key"].implode() if trained else []).to_numpy()
        self.marks = LABELS.to_frame().with_columns(row=pl.lit(0, pl.UInt32))
        self._stale = set(self.columns)
        self.tell(exam.labels)

    def tell(self, marks: pl.DataFrame) -> None:
        """All the marks that there are now. Only the items whose marks have changed are worked out again."""
        marks = marks.select(*LABELS).join(self.pairs, on=PAIR).sort("row")
        before, after = (each.select(*PAIR, "found", pl.col("spans").fill_null([])) for each in (self.marks, marks))
        both = before.join(after, on=PAIR, how="full", coalesce=True, suffix="_now")
        changed = both.filter(
            pl.col("found").ne_missing(pl.col("found_now")) | pl.col("spans").ne_missing(pl.col("spans_now"))
        )
        for note, key, found, spans in changed.select(*PAIR, "found_now", "spans_now").rows():
            column = self.columns[key]
            place = column.item.cohort.places[note]
            column.marks.pop(place, None)
            if found is not None:
                column.marks[place] = PairMark(found, tuple(map(tuple, spans)) if found else ())
            self._stale.add(key)
        self.marks = marks
        while self._stale:
            self.columns[self._stale.pop()].learn()
        self._decide()

    def drafts(self, note_key: str) -> dict[str, Draft]:
        """For each item of the note's case."""
        found = {}
        for column, note in self._places(note_key):
            chance, span = float(self.chance[column.rows.start + note]), column.span(note)
            found[column.key] = Draft(chance > 0.5, [span] if span else [], chance, self._reasons(column)[note])
        return found

    def opinions(self, note_key: str) -> dict[str, Opinion]:
        """What lies behind `drafts`."""
        return {
            column.key: Opinion(
                logit(np.clip(self.chance[column.rows.start + note], SUREST, 1 - SUREST)),
                column.item.cohort.span_P2[column.weighed.phrase_NK[note]],
                column.weighed.odds_NK[note],
            )
            for column, note in self._places(note_key)
        }

    def answers(self, measured: bool = False) -> pl.DataFrame:
        """As `Scorer.predict` gives them, with `decided_by`. That of a marked pair is the one it would get unmarked.

        Once they are `measured` and good enough, a doubt asks for review only on a critical item.
        """
        columns, found = self.columns.values(), self.chance > 0.5
        spans = [each.item.cohort.span_P2[each.weighed.phrase_NK[:, :1]] for each in columns]
        own = self.pairs.select(
            *PAIR,
            found=found,
            spans=pl.Series(np.concatenate([np.empty((0, 1, 2), np.int32), *spans])).arr.to_list().cast(SPANS),
            confidence=np.maximum(self.chance, 1 - self.chance),
            reason=pl.Series([reason for each in columns for reason in self._reasons(each)], dtype=pl.String),
            decided_by=pl.Series(np.where(np.isnan(self._model), "live", "model"), dtype=pl.String),
        )
        if self.trained:  # its words are finer than a phrase, and its checks have seen examples
            finds = self.trained.answers.filter("found").select(*PAIR, "spans", "reason").unique(PAIR)
            own = own.update(finds, on=PAIR, include_nulls=True)
        notes, rubric = self.exam.notes, self.exam.rubric
        watched = pl.col("feature_key").is_in(
            rubric.filter(pl.col("critical") | (not measured))["feature_key"].implode()
        )
        unmarked = pl.col("feature_key").is_in([each.key for each in columns if not each.marks])
        untaught = pl.when(unmarked, not measured, decided_by="live").then(pl.lit(UNTAUGHT))
        blank = pl.col("note_key").is_in(notes.filter(~pl.col("pn_history").str.contains(r"\S"))["note_key"].implode())
        own = own.with_columns(
            spans=pl.when("found").then("spans").otherwise([]),
            reason=pl.when("found", watched).then("reason").fill_null(untaught),
        ).with_columns(
            needs_review=(watched & (pl.col("confidence") < REVIEW_BOUNDS[0])) | pl.col("reason").is_not_null() | blank
        )
        order = notes.select("note_key", "case_num").join(rubric, on="case_num", maintain_order="left_right")
        answers = order.select(PAIR).join(own, on=PAIR, maintain_order="left")
        # Whole phrases cover most of any terse note, which would pass for a list of key words.
        fine = answers.with_columns(spans=pl.when(decided_by="model").then("spans").otherwise([]))
        return flagged(answers, NoteFlags(rubric)(fine, notes))

    def _places(self, note_key: str) -> Iterator[tuple[Column, int]]:
        for column in self.columns.values():
            if (note := column.item.cohort.places.get(note_key)) is not None:
                yield column, note

    def _decide(self) -> None:
        self.marked = np.zeros(self.pairs.height, bool)
        self.marked[rows := self.marks["row"].to_numpy()] = True
        self.found = np.zeros(self.pairs.height, bool)  # by the marks
        self.found[rows] = self.marks["found"].to_numpy()
        weighed = [column.weighed for column in self.columns.values()]
        odds = np.concatenate([each.odds_N for each in weighed])
        values = np.concatenate([each.values_NF for each in weighed])
        model, possible = np.where(self.marked & self._seen, np.nan, self._model), odds > NEVER / 2
        taught = np.flatnonzero(self.marked & possible)
        self.chance = expit(adjusted(odds, values, model, self._item, taught, self.found[taught])) * possible

    def _reasons(self, column: Column) -> list[str | None]:
        kinds = column.item.wording.conflict_P[column.weighed.phrase_NK[:, 0]] * (column.weighed.odds_N > NEVER / 2)
        return list(np.array([REASONS.get(kind or "") for kind in CONFLICTS])[kinds])


def _items(exam: Exam, embeddings: Embeddings) -> Iterator[tuple[str, LiveItem]]:
    sections = defaultdict(list)
    for note, key, start, end in evidence_ranges(exam.notes, exam.rubric).rows():
        sections[key].append((note, start, end))
    for (case,), notes in exam.notes.group_by("case_num", maintain_order=True):
        features = list({each.key: each for each in rubric_features(exam.rubric.filter(case_num=case))}.values())
        cohort = Cohort(notes, features, embeddings)
        wordings = [Wording(cohort, feature) for feature in features]
        rival_P = np.max([wording.likeness_P for wording in wordings], axis=0)
        for feature, wording in zip(features, wordings, strict=True):
            allowed_P = cohort.span_P2[:, 0] < cohort.span_P2[:, 1]
            for note, start, end in sections[feature.key]:
                own = cohort.phrases_of(cohort.places[note])
                allowed_P[own] &= (start <= cohort.span_P2[own, 0]) & (cohort.span_P2[own, 1] <= end)
            yield feature.key, LiveItem(cohort, wording, rival_P, allowed_P)
