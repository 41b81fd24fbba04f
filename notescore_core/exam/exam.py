"""An exam once its files have been read and validated."""

from dataclasses import dataclass, field
from typing import NamedTuple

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
RULES = pl.Schema(
    {
        "group": pl.String,  # within a case; null for an item that stands alone
        "group_max": pl.Float64,  # the same on every item of a group, and null without one
        "section": pl.String,
        "critical": pl.Boolean,  # never null
        "guidance": pl.String,  # for raters: the text of the rubric's other columns, a line each
    }
)
NOTES = pl.Schema({"note_key": pl.String, "pn_num": pl.String, "case_num": pl.String, "pn_history": pl.String})
SECTIONS = "pn_sections"  # the notes have this column only if they were written in sections
EXPORTED = "pn_exported"  # likewise only if some were HTML or a dash: those, as the file has them
SECTION_RANGES = pl.List(pl.Struct({"section": pl.String, "start": pl.Int32, "end": pl.Int32}))
LABELS = pl.Schema(
    {
        "note_key": pl.String(),
        "feature_key": pl.String(),
        "found": pl.Boolean(),
        "spans": SPANS,  # empty where absent; null where found but nobody said where
        "source": pl.String(),  # file, blind or review
    }
)
RATINGS = pl.Schema({**LABELS, "rater": pl.String()})  # the rater is null where the file names none


@dataclass(frozen=True)
class Grading:
    """The settings under [grades] in exam.toml."""

    pass_percent: float | None = None
    cases_per_student: int | None = None


class LeftOut(NamedTuple):
    """A file in incoming/ whose notes are not in the exam."""

    file: str
    why: str


@dataclass(eq=False)
class Reading:
    """How one file, or one folder of notes, was understood."""

    title: str
    path: str
    columns: dict[str, str] = field(default_factory=dict)  # header -> what it was taken for
    left_out: list[str] = field(default_factory=list)  # rows, each with the reason
    students: list[str] = field(default_factory=list)
    summary: str = ""


@dataclass(frozen=True)
class Exam:
    """Ids keep the user's spelling; a case is spelled as in the rubric. A pair without a mark is unknown."""

    rubric: pl.DataFrame  # RUBRIC, then RULES
    notes: pl.DataFrame  # NOTES, then SECTIONS and EXPORTED if any, then the user's other columns as text
    labels: pl.DataFrame  # LABELS, one row a pair
    warnings: tuple[str, ...] = ()
    grading: Grading = Grading()
    left_out: tuple[LeftOut, ...] = ()
    # Each named rater's marks in the files, and the marks without a name that contradict each other.
    ratings: pl.DataFrame = field(default_factory=RATINGS.to_frame)
    readings: tuple[Reading, ...] = ()
    overruled: pl.DataFrame = field(default_factory=LABELS.to_frame)  # the marks in whose place `labels` has a review

    def __post_init__(self) -> None:
        object.__setattr__(self, "rubric", with_rules(self.rubric))

    @property
    def features(self) -> list[Feature]:
        return rubric_features(self.rubric)

    @property
    def independent_labels(self) -> pl.DataFrame:
        """The marks made without seeing a model's answer: the only ones that may measure a model.

        One that a review has overruled still does. Reviews go where a model disagrees, so correcting those marks, or
        leaving them out, would flatter it.
        """
        is_review = pl.col("source") == "review"
        overruled = self.overruled.join(self.labels.filter(is_review), on=PAIR, how="semi", maintain_order="left")
        unseen = self.labels.filter(~is_review)
        return pl.concat([unseen, overruled]) if overruled.height else unseen

    @property
    def disputed(self) -> pl.DataFrame:
        """The ratings of the pairs on which raters disagree, and which no mark has settled."""
        split = self.ratings.filter(pl.col("found").n_unique().over(PAIR) > 1)
        return split.join(self.labels, on=PAIR, how="anti", maintain_order="left")


def with_rules(rubric: pl.DataFrame) -> pl.DataFrame:
    """The rubric with every column of RULES, of which a stored one may lack any."""
    lacking = {name: pl.lit(None, dtype) for name, dtype in RULES.items() if name not in rubric.columns}
    filled = rubric.with_columns(**lacking).with_columns(pl.col("critical").fill_null(False))
    return filled.select(pl.exclude(RULES.names()), *RULES)


def rubric_for_model(rubric: pl.DataFrame) -> pl.DataFrame:
    """What a model keeps of a rubric. Guidance and unused rules are left off, so that they make no new version."""
    rubric = with_rules(rubric)
    used = [name for name in ("group", "group_max", "section") if rubric[name].is_not_null().any()]
    return rubric.select(*RUBRIC, *used, *(["critical"] if rubric["critical"].any() else []))


def own_columns(notes: pl.DataFrame) -> list[str]:
    """The user's other columns."""
    return [name for name in notes.columns if name not in (*NOTES, SECTIONS, EXPORTED)]


def rubric_features(rubric: pl.DataFrame) -> list[Feature]:
    return [Feature(canonical_id(case), text) for case, text in rubric.select("case_num", "feature_text").iter_rows()]
