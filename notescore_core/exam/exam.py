"""An exam once its files have been read and validated."""

from dataclasses import dataclass

import polars as pl

from notescore_core.exam.identity import Feature, canonical_id

PAIR = ["note_key", "feature_key"]
SPANS = pl.List(pl.Array(pl.Int32, 2))  # half-open character offsets, sorted and disjoint

RUBRIC = pl.Schema(
    {
        "feature_key": pl.String,
        "feature_num": pl.String,
        "case_num": pl.String,
        "feature_text": pl.String,
        "points": pl.Float64,
    }
)
NOTES = pl.Schema({"note_key": pl.String, "pn_num": pl.String, "case_num": pl.String, "pn_history": pl.String})
LABELS = pl.Schema(
    {
        "note_key": pl.String(),
        "feature_key": pl.String(),
        "found": pl.Boolean(),
        "spans": SPANS,  # empty where absent; null where found but nobody said where
        "source": pl.String(),  # file, blind or review
    }
)


@dataclass(frozen=True)
class Exam:
    """Ids keep the user's spelling; a case is spelled as in the rubric. A pair without a label is unknown."""

    rubric: pl.DataFrame  # RUBRIC
    notes: pl.DataFrame  # NOTES, then the user's other columns as text
    labels: pl.DataFrame  # LABELS, one row a pair
    warnings: tuple[str, ...] = ()

    @property
    def features(self) -> list[Feature]:
        return rubric_features(self.rubric)

    @property
    def independent_labels(self) -> pl.DataFrame:
        """The labels made without seeing a model's answer: the only ones that may measure a model."""
        return self.labels.filter(pl.col("source") != "review")


def rubric_features(rubric: pl.DataFrame) -> list[Feature]:
    return [Feature(canonical_id(case), text) for case, text in rubric.select("case_num", "feature_text").iter_rows()]
