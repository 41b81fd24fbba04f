"""Released grades: what is frozen with them, and how later grades would differ."""

import shutil
from pathlib import Path

import polars as pl

from notescore_core.csv_files import write_csv
from notescore_core.exam.decisions import within
from notescore_core.exam.identity import canonical_id
from notescore_core.exam.spans import format_location
from notescore_core.grades.grades import NOTE, grade
from notescore_core.grades.scored import Scored
from notescore_core.grades.students import with_own_columns
from notescore_core.parquet import read_table

FINAL, CHANGES = "final", "changes.csv"
CHANGE_COLUMNS = [*NOTE, "final_points", "points_now", "final_max_points", "max_points_now", "features"]


def freeze(scored: Scored, decisions: pl.DataFrame, folder: Path) -> None:
    """Keeps beside the grades all that they came from. The model is a copy, since the registry may prune its own."""
    final = folder / FINAL
    shutil.copytree(scored.model.folder, final / "model", copy_function=shutil.copyfile)
    write_csv(scored.exam.rubric.drop("feature_key"), final / "rubric.csv")
    write_csv(decision_table(scored, decisions), final / "decisions.csv")
    _points(scored, decisions).write_parquet(final / "points.parquet")


def decision_table(scored: Scored, decisions: pl.DataFrame) -> pl.DataFrame:
    """The decisions that bear on these grades, under the user's ids."""
    decided = (
        within(decisions, scored.exam)
        .join(scored.exam.notes.select("note_key", *NOTE), on="note_key", maintain_order="left")
        .join(scored.exam.rubric.select("feature_key", "feature_num"), on="feature_key", maintain_order="left")
    )
    location = pl.Series([format_location(spans or []) for spans in decided["spans"].to_list()], dtype=pl.String)
    return decided.select(
        *NOTE, "feature_num", "found", location.alias("location"), "source", "who", "made_at", "model"
    )


def grade_changes(scored: Scored, decisions: pl.DataFrame, folder: Path) -> pl.DataFrame:
    """A row for each note whose points on any item differ from those frozen in `folder`, or that has come or gone.

    Notes are matched by id, so one whose text was corrected is compared with what it got before.
    """
    before, after = read_table(folder / FINAL / "points.parquet"), _points(scored, decisions)
    both = before.join(
        after, on=["note", "case", "feature_key"], how="full", coalesce=True, suffix="_now", maintain_order="left_right"
    )
    differs = pl.col("points").ne_missing(pl.col("points_now")) | pl.col("worth").ne_missing(pl.col("worth_now"))
    changes = (
        both.group_by("note", "case", maintain_order=True)
        .agg(
            *(pl.coalesce(name, f"{name}_now").first() for name in NOTE),
            note_key=pl.col("note_key_now").max(),
            final_points=_total("points"),
            points_now=_total("points_now"),
            final_max_points=_total("worth"),
            max_points_now=_total("worth_now"),
            features=pl.coalesce("feature_num", "feature_num_now").filter(differs).unique(maintain_order=True),
        )
        .filter(pl.col("features").list.len() > 0)
        .with_columns(pl.col("features").list.join(", "))
    )
    return with_own_columns(changes.select(*CHANGE_COLUMNS, "note_key"), scored.exam.notes).drop("note_key")


def _total(column: str) -> pl.Expr:
    return pl.when(pl.col(column).count() > 0).then(pl.col(column).sum().round(9))


def _points(scored: Scored, decisions: pl.DataFrame) -> pl.DataFrame:
    ids = scored.exam.notes.select(
        "note_key",
        note=pl.col("pn_num").map_elements(canonical_id, pl.String),
        case=pl.col("case_num").map_elements(canonical_id, pl.String),
    )
    columns = "note_key", "feature_key", *NOTE, "feature_num", "points"
    return (
        pl.concat(grades.items.select(columns) for grades in grade(scored, decisions))
        .join(scored.exam.rubric.select("feature_key", worth="points"), on="feature_key", maintain_order="left")
        .join(ids, on="note_key", maintain_order="left")
    )
