"""A fuzzy keyword matcher: what an afternoon's work without a model would achieve, and so the bar for a first model."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from rapidfuzz import fuzz, process

from notescore_core.exam.exam import LABELS, Exam
from notescore_core.exam.identity import Feature
from notescore_core.exam.spans import merge_spans

WORD = re.compile(r"\d+|[^\W\d_]+")
SIMILARITY = 82  # of two words, out of 100: passes a typo or a plural, but not "no" for "not" or "male" for "female"
BLOCK = 1024  # words compared at once, which bounds memory

Keyword = tuple[str, tuple[str, ...]]  # an item's key, and the words of a phrase for it


def keyword_predictions(notes: pl.DataFrame, rubric: pl.DataFrame, examples: Exam | None = None) -> pl.DataFrame:
    """A prediction, without a confidence, for every pair of `notes` and `rubric`.

    The keywords are the alternatives in each item's wording and the phrases marked in `examples`, less those that
    are wrong more often than right on `examples`.
    """
    rows = []
    for (case,), features in rubric.group_by("case_num", maintain_order=True):
        case_notes = notes.filter(pl.col("case_num") == case)
        matches = _matches(_keywords(features, examples), case_notes["pn_history"].to_list())
        feature_keys = features["feature_key"].to_list()
        for note_key, hits in zip(case_notes["note_key"], matches, strict=True):
            spans = defaultdict(list)
            for (feature_key, _), span in hits:
                spans[feature_key].append(span)
            rows += [(note_key, key, key in spans, merge_spans(spans.get(key, []))) for key in feature_keys]
    schema = {column: LABELS[column] for column in ("note_key", "feature_key", "found", "spans")}
    return pl.DataFrame(rows, schema, orient="row").with_columns(confidence=pl.lit(None, pl.Float64))


def _keywords(features: pl.DataFrame, examples: Exam | None) -> set[Keyword]:
    keywords = {
        (key, _words(alternative))
        for key, case, text in features.select("feature_key", "case_num", "feature_text").iter_rows()
        for alternative in re.split(r";| OR ", Feature(case, text).wording)
    }
    if examples is None:
        return keywords
    labels = examples.labels.join(features, on="feature_key", how="semi").drop_nulls("spans")
    texts = dict(examples.notes.join(labels, on="note_key", how="semi").select("note_key", "pn_history").iter_rows())
    gold = {
        (note_key, feature_key): spans
        for note_key, feature_key, spans in labels.select("note_key", "feature_key", "spans").iter_rows()
        if note_key in texts
    }
    keywords |= {(key, _words(texts[note][start:end])) for (note, key), spans in gold.items() for start, end in spans}

    merit: Counter[Keyword] = Counter()
    for note_key, hits in zip(texts, _matches(keywords, list(texts.values())), strict=True):
        for keyword, (start, end) in hits:
            if (spans := gold.get((note_key, keyword[0]))) is not None:
                merit[keyword] += (
                    1 if any(start < gold_end and gold_start < end for gold_start, gold_end in spans) else -1
                )
    return {keyword for keyword in keywords if merit[keyword] >= 0}


@dataclass
class _Trie:
    children: dict[str, "_Trie"] = field(default_factory=lambda: defaultdict(_Trie))
    keywords: list[Keyword] = field(default_factory=list)


def _matches(keywords: set[Keyword], texts: list[str]) -> Iterator[list[tuple[Keyword, tuple[int, int]]]]:
    """For each text, the places where consecutive words resemble a keyword's, one for one."""
    root = _Trie()
    for keyword in keywords:
        node = root
        for word in keyword[1]:
            node = node.children[word]
        node.keywords.append(keyword)
    similar = _similar_words({word for text in texts for word in _words(text)}, {w for _, ws in keywords for w in ws})

    for text in texts:
        hits = []
        begun: list[tuple[_Trie, int]] = []  # phrases under way, and where each began
        for match in WORD.finditer(text):
            begun = [
                (node.children[word], start)
                for word in similar.get(match[0].lower(), ())
                for node, start in (*begun, (root, match.start()))
                if word in node.children
            ]
            hits += [(keyword, (start, match.end())) for node, start in begun for keyword in node.keywords]
        yield hits


def _similar_words(words: Iterable[str], known: set[str]) -> dict[str, list[str]]:
    """The known words that each word may stand for. A number stands only for itself."""
    similar = defaultdict(list, {word: [word] for word in known if word.isdigit()})
    queries, choices = ([word for word in group if not word.isdigit()] for group in (words, known))
    for start in range(0, len(queries), BLOCK):
        block = queries[start : start + BLOCK]
        ratios = process.cdist(block, choices, scorer=fuzz.ratio, score_cutoff=SIMILARITY, dtype=np.uint8)
        for row, column in zip(*ratios.nonzero(), strict=True):
            similar[block[row]].append(choices[column])
    return similar


def _words(text: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in WORD.findall(text))
