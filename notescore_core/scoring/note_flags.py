"""Notes that may earn items without being an account of the patient. Every item of one goes to review."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

import polars as pl

from notescore_core.exam.identity import Feature

PASTED = "The note repeats the rubric's own wording."
BARE = "The note is little more than a list of key words."
MISFILED = "The note seems to be about another case."
COPIED = "The note is a near copy of another student's."

WORD = re.compile(r"[^\W_]+")
STEM = 5  # letters, so that "swelling" meets "swells"
FEWEST_ITEMS = 4  # fewer can match by chance
PASTED_SHARE = 0.6  # of the case's longer wordings, word for word
RUBRIC_SHARE = 0.7  # of a bare list's words are the rubric's, or
EVIDENCE_SHARE = 0.8  # of its characters are evidence
LOW_SHARE = 0.4  # of the items found, under which another case may be the reason
CLEAR_LEAD = 2  # items whose words the note has, of another case over its own


class NoteFlags:
    def __init__(self, rubric: pl.DataFrame) -> None:
        """`rubric` has every case of the exam."""
        self._wordings: dict[str, list[list[str]]] = defaultdict(list)  # of each item that has longer ones
        self._stems: dict[str, set[str]] = defaultdict(set)
        items_of: dict[str, set[tuple[str, str]]] = defaultdict(set)
        for case, key, wording in rubric.select("case_num", "feature_key", "feature_text").iter_rows():
            words = WORD.findall(wording.lower())
            if longer := _longer_wordings(Feature(case, wording)):
                self._wordings[case].append(longer)
            self._stems[case].update(word[:STEM] for word in words)
            for word in (word for word in words if len(word) > 3):
                items_of[word[:STEM]].add((case, key))
        self._telling = {stem: items for stem, items in items_of.items() if len({case for case, _ in items}) == 1}

    def __call__(self, answers: pl.DataFrame, notes: pl.DataFrame) -> dict[str, str]:
        """The reason for each flagged note, by its key."""
        marked = pl.col("spans").list.eval(pl.element().arr.get(1) - pl.element().arr.get(0)).list.sum()
        finds = answers.group_by("note_key").agg(pl.sum("found"), share=pl.mean("found"), evidence=marked.sum())
        rows = finds.join(notes.select("note_key", "case_num", "pn_history"), on="note_key").iter_rows()
        return {key: reason for key, *facts in rows if (reason := self._reason(*facts))}

    def _reason(self, finds: int, share: float, evidence: int, case: str, text: str) -> str | None:
        words = WORD.findall(text.lower())
        spaced, stems, wordings = _spaced(words), [word[:STEM] for word in words], self._wordings[case]
        repeated = sum(any(each in spaced for each in alternatives) for alternatives in wordings)
        if repeated >= max(FEWEST_ITEMS, PASTED_SHARE * len(wordings)):
            return PASTED
        known = sum(map(self._stems[case].__contains__, stems))
        if finds >= FEWEST_ITEMS and (known >= RUBRIC_SHARE * len(stems) or evidence >= EVIDENCE_SHARE * len(text)):
            return BARE
        if share < LOW_SHARE:
            met = Counter(of for of, _ in {item for stem in stems for item in self._telling.get(stem, ())})
            if max(met.values(), default=0) >= max(met[case] + CLEAR_LEAD, FEWEST_ITEMS - 1):
                return MISFILED
        return None


def flagged(answers: pl.DataFrame, reasons: Mapping[str, str]) -> pl.DataFrame:
    """The answers, with every item of these notes sent to review."""
    if not reasons:
        return answers
    reason = pl.col("note_key").replace_strict(reasons, default=None)
    return answers.with_columns(pl.col("needs_review") | reason.is_not_null(), reason=pl.coalesce(reason, "reason"))


def _longer_wordings(feature: Feature) -> list[str]:
    """Any honest note may have a wording of one word."""
    alternatives = (WORD.findall(alternative.lower()) for alternative in feature.alternatives)
    return [_spaced(words) for words in alternatives if len(words) > 1]


def _spaced(words: list[str]) -> str:
    return f" {' '.join(words)} "
