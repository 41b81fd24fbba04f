"""Out-of-fold results of a chosen quality, so that the gate can be tested without training."""

import shutil

import polars as pl

from notescore_core.files import write_json
from notescore_core.scoring.decoding import SCORES


def folds_of(exam, count=3):
    keys = exam.labels["note_key"].unique().sort()
    return pl.DataFrame({"note_key": keys, "fold": pl.Series([i % count for i in range(len(keys))], dtype=pl.Int32)})


def misses(exam, share, cases=None, seed=0):
    """With one seed, the same first pairs for any share, so that a larger share is strictly worse."""
    features = exam.rubric if cases is None else exam.rubric.filter(pl.col("case_num").is_in(cases))
    present = exam.labels.filter("found").join(features, on="feature_key", how="semi")
    present = present.sort("note_key", "feature_key").sample(fraction=1, shuffle=True, seed=seed)
    return set(present.head(round(share * present.height)).select("note_key", "feature_key").rows())


def predictions(exam, missed=frozenset()):
    """The labels themselves, less the `missed` pairs."""
    kept = pl.Series([pair not in missed for pair in exam.labels.select("note_key", "feature_key").rows()])
    spans = pl.when(kept).then("spans").otherwise(pl.col("spans").list.head(0))
    right = exam.labels.select("note_key", "feature_key", pl.col("found") & kept, spans, confidence=0.9)
    return right.join(folds_of(exam), on="note_key")


def scores(exam, missed=frozenset(), high=0.95):
    """Token scores that decode to `predictions`."""
    rows = []
    for note, feature, spans in predictions(exam, missed).select("note_key", "feature_key", "spans").rows():
        marked = [(2 * i, start, end, high) for i, (start, end) in enumerate(spans)]
        rows += [(note, feature, *token) for token in marked or [(0, 0, 1, 0.02)]]
    return pl.DataFrame(rows, SCORES, orient="row")


def write_release(folder, model, out_of_fold, leakage_passed=True):
    shutil.copytree(model, folder / "model")
    out_of_fold.write_parquet(folder / "out_of_fold.parquet")
    out_of_fold.select(pl.col("note_key").unique(), kind=pl.lit("label")).write_parquet(folder / "trained_on.parquet")
    write_json(folder / "report.json", {"leakage": {"passed": leakage_passed}})
    (folder / "report.html").write_text("<p>report</p>", encoding="utf-8")
    return folder
