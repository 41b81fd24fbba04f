"""What an exam holds, and what in it will hurt a model. Results cite ids and offsets, never a note's text."""

from dataclasses import dataclass

import polars as pl

from notescore_core.exam.coverage import MIN_EXAMPLES, example_counts
from notescore_core.exam.exam import Exam
from notescore_core.exam.near_copies import copy_groups
from notescore_core.exam.points import most_points

ALMOST_SAME = 0.9  # the overlap from which two notes should have the same marks

_NOTE = ("case_num", "pn_num")
_FEATURE = ("case_num", "feature_num", "feature_text")
_START, _END = pl.col("spans").arr.get(0), pl.col("spans").arr.get(1)  # once `spans` is exploded


@dataclass(frozen=True)
class Survey:
    cases: pl.DataFrame  # case_num, features, points, notes, labelled (notes), unknown (pairs of marked notes)
    unlabelled_cases: pl.DataFrame  # case_num, notes
    rare_features: pl.DataFrame  # an item, examples; in cases that have marks
    disputed_phrases: pl.DataFrame  # an item, credited and absent (lists of pn_num), start, end (in the first credited)
    disputed_copies: pl.DataFrame  # an item, credited and absent (lists of pn_num)
    copies: pl.DataFrame  # case_num, notes (a list of pn_num)
    empty_notes: pl.DataFrame  # a note
    split_words: pl.DataFrame  # a note, feature_num, start, end


def survey(exam: Exam) -> Survey:
    notes = exam.notes.select("note_key", *_NOTE, "pn_history")
    labels = exam.labels.join(notes, on="note_key", maintain_order="left").join(
        exam.rubric.drop("case_num"), on="feature_key", maintain_order="left"
    )
    cases = _cases(exam.rubric, notes, labels)
    copies = _grouped(notes, copy_groups(notes)).group_by("group", "case_num", maintain_order=True).agg(notes="pn_num")
    return Survey(
        cases=cases,
        unlabelled_cases=cases.filter(pl.col("labelled") == 0).select("case_num", "notes"),
        rare_features=_rare_features(exam.rubric.join(labels, on="case_num", how="semi"), exam.labels),
        disputed_phrases=_disputed_phrases(labels),
        disputed_copies=_disputed_copies(notes.join(labels, on="note_key", how="semi"), labels),
        copies=copies.drop("group"),
        empty_notes=notes.filter(pl.col("pn_history").str.strip_chars() == "").select(_NOTE),
        split_words=_split_words(labels),
    )


def _cases(rubric: pl.DataFrame, notes: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    written = notes.group_by("case_num").agg(notes=pl.len())
    marked = labels.group_by("case_num").agg(labelled=pl.col("note_key").n_unique(), labels=pl.len())
    return (
        rubric.group_by("case_num", maintain_order=True)
        .agg(features=pl.len())
        .join(most_points(rubric).rename({"max_points": "points"}), on="case_num", maintain_order="left")
        .join(written, on="case_num", how="left", maintain_order="left")
        .join(marked, on="case_num", how="left", maintain_order="left")
        .fill_null(0)
        .with_columns(unknown=pl.col("labelled") * pl.col("features") - pl.col("labels"))
        .drop("labels")
    )


def _rare_features(rubric: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    counts = example_counts(labels)
    examples = pl.Series([counts.get(key, 0) for key in rubric["feature_key"]], dtype=pl.Int64)
    counted = rubric.select(*_FEATURE, examples=examples)
    return counted.filter(pl.col("examples") < MIN_EXAMPLES).sort("examples", maintain_order=True)


def _disputed_phrases(labels: pl.DataFrame) -> pl.DataFrame:
    """Words that alone earn an item in one note, and stand in another where it is marked absent.

    The phrases that are credited most consistently come first: there, the exception is most likely a slip.
    """
    credited = (
        labels.filter(pl.col("spans").list.len() == 1)
        .explode("spans")
        .with_columns(start=_START, end=_END, phrase=_plain(pl.col("pn_history").str.slice(_START, _END - _START)))
        .filter(pl.col("phrase") != " ")
        .group_by("feature_key", *_FEATURE, "phrase", maintain_order=True)
        .agg(pl.col("start", "end").first(), credited="pn_num")
    )
    phrases = dict(credited.group_by("feature_key").agg("phrase").iter_rows())
    sightings = [pl.DataFrame(schema=dict.fromkeys(("feature_key", "pn_num", "phrase"), pl.String))]
    for (key,), absent in labels.filter(~pl.col("found")).group_by("feature_key"):
        if key in phrases:
            seen = _plain(pl.col("pn_history")).str.extract_many(phrases[key], overlapping=True).list.unique()
            sightings.append(absent.select("feature_key", "pn_num", phrase=seen).explode("phrase"))
    uncredited = pl.concat(sightings).group_by("feature_key", "phrase").agg(absent="pn_num")
    return (
        credited.join(uncredited, on=["feature_key", "phrase"], maintain_order="left")
        .sort(pl.col("absent").list.len() / pl.col("credited").list.len(), maintain_order=True)
        .select(*_FEATURE, "credited", "absent", "start", "end")
    )


def _plain(text: pl.Expr) -> pl.Expr:
    """Lower-case words with one space around each, so that a substring is a run of whole words."""
    return (" " + text.str.to_lowercase() + " ").str.replace_all(r"\W+", " ")


def _disputed_copies(labelled_notes: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    found = pl.col("found")
    return (
        _grouped(labels, copy_groups(labelled_notes, ALMOST_SAME))
        .group_by("group", *_FEATURE, maintain_order=True)
        .agg(credited=pl.col("pn_num").filter(found), absent=pl.col("pn_num").filter(~found))
        .filter(pl.col("credited").list.len() > 0, pl.col("absent").list.len() > 0)
        .drop("group")
    )


def _grouped(rows: pl.DataFrame, groups: list[list[str]]) -> pl.DataFrame:
    """The rows whose notes are in one of `groups`, with its number, in the order of the groups."""
    members = pl.DataFrame({"note_key": groups}, {"note_key": pl.List(pl.String)}).with_row_index("group")
    return rows.join(members.explode("note_key"), on="note_key", maintain_order="left").sort(
        "group", maintain_order=True
    )


def _split_words(labels: pl.DataFrame) -> pl.DataFrame:
    def inside_word(offset: pl.Expr) -> pl.Expr:
        return (offset > 0) & pl.col("pn_history").str.slice(offset - 1, 2).str.contains(r"^\w\w$")

    spans = labels.filter(pl.col("spans").list.len() > 0).explode("spans")
    return spans.filter(inside_word(_START) | inside_word(_END)).select(*_NOTE, "feature_num", start=_START, end=_END)
