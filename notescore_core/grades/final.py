"""Final grades: what is frozen with them, and how later grades would differ."""

import shutil
from dataclasses import replace
from pathlib import Path

import polars as pl

from notescore_core.csv_files import write_csv
from notescore_core.exam.identity import canonical_id
from notescore_core.exam.points import DIGITS, SUM
from notescore_core.exam.spans import format_location
from notescore_core.grades.grades import NOTE, Grades, grade
from notescore_core.grades.results import INCOMPLETE, results_of
from notescore_core.grades.scored import LIVE, Scored
from notescore_core.grades.students import students, with_own_columns
from notescore_core.parquet import read_table

FINAL, CHANGES = "final", "changes.csv"
CHANGE_COLUMNS = {
    "final_points": "total",
    "points_now": "total_now",
    "final_max_points": "max_points",
    "max_points_now": "max_points_now",
    "features": "features",
    "final_result": "result",
    "result_now": "result_now",
}


def freeze(scored: Scored, decisions: pl.DataFrame, folder: Path) -> None:
    """Keeps beside the grades all that they came from. The model is a copy, since the registry may prune its own."""
    final = folder / FINAL
    final.mkdir()
    if scored.model != LIVE:
        shutil.copytree(scored.model.folder, final / "model", copy_function=shutil.copyfile)
    write_csv(scored.exam.rubric.drop("feature_key"), final / "rubric.csv")
    write_csv(decision_table(scored, decisions), final / "decisions.csv")
    _points(scored, decisions).write_parquet(final / "points.parquet")


def decision_table(scored: Scored, decisions: pl.DataFrame) -> pl.DataFrame:
    """The decisions that bear on these grades, under the user's ids."""
    decided = decisions.join(scored.exam.notes.select("note_key", *NOTE), on="note_key", maintain_order="left").join(
        scored.exam.rubric.select("feature_key", "feature_num"), on="feature_key", maintain_order="left"
    )
    location = pl.Series([format_location(spans or []) for spans in decided["spans"].to_list()], dtype=pl.String)
    return decided.select(
        *NOTE, "feature_num", "found", location.alias("location"), "source", "who", "made_at", "model", "comment"
    )


def grade_changes(scored: Scored, decisions: pl.DataFrame, folder: Path) -> pl.DataFrame:
    """A row for each note whose items, total or student's result differ from those frozen in `folder`, or that has
    come or gone.

    Notes are matched by id, so one whose text was corrected is compared with what it got before.
    """
    before, after = read_table(folder / FINAL / "points.parquet"), _points(scored, decisions)
    if "result" not in before.columns:  # made final before there were rules and results
        most = pl.col("worth").clip(lower_bound=0).sum().round(DIGITS)
        before = before.with_columns(
            total=SUM.over("note_key"), max_points=most.over("note_key"), fails=False, result=pl.lit(None, pl.String)
        )
        after = after.with_columns(pl.col("result").replace(INCOMPLETE, None))
    both = before.join(
        after, on=["note", "case", "feature_key"], how="full", coalesce=True, suffix="_now", maintain_order="left_right"
    )
    features = pl.coalesce("feature_num", "feature_num_now").filter(_differs("points", "worth", "fails"))
    changes = (
        both.group_by("note", "case", maintain_order=True)
        .agg(
            *(pl.coalesce(name, f"{name}_now").first() for name in NOTE),
            pl.col("note_key_now").max().alias("note_key"),
            pl.col("total", "max_points", "result", "total_now", "max_points_now", "result_now").max(),
            features=features.unique(maintain_order=True).str.join(", "),
        )
        .filter((pl.col("features") != "") | _differs("total", "max_points", "result"))
        .select(*NOTE, "note_key", **CHANGE_COLUMNS)
    )
    return with_own_columns(changes, scored.exam.notes).drop("note_key")


def _differs(*columns: str) -> pl.Expr:
    return pl.any_horizontal(pl.col(name).ne_missing(pl.col(f"{name}_now")) for name in columns)


def _points(scored: Scored, decisions: pl.DataFrame) -> pl.DataFrame:
    """A row for each pair, which also has its note's total and its student's result."""
    columns = "note_key", "feature_key", *NOTE, "feature_num", "points", "worth", "fails"
    grades = Grades.joined(replace(part, items=part.items.select(columns)) for part in grade(scored, decisions))
    notes = (
        grades.totals.join(students(scored.exam.notes), on="note_key")
        .join(results_of(grades, scored.exam).table.select("student", "result"), on="student")
        .select(
            *("note_key", "max_points", "result"),
            total="points",
            note=pl.col("pn_num").map_elements(canonical_id, pl.String),
            case=pl.col("case_num").map_elements(canonical_id, pl.String),
        )
    )
    return grades.items.join(notes, on="note_key", maintain_order="left")
