"""What `evaluate` reports about students: whether the same ones pass, and whether any subgroup is treated otherwise."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from notescore_core.exam.exam import Exam
from notescore_core.exam.reading.roster import read_roster
from notescore_core.grades.groups import BLANK, groups_by
from notescore_core.grades.passing import passes
from notescore_core.metrics.agreement import CELLS, by_note, table_figures
from notescore_core.metrics.subgroups import FEWEST_STUDENTS, MOST_DSM, by_subgroup


class Grouping(NamedTuple):
    columns: Sequence[str] = ()
    roster: Path | None = None  # a class list, for columns that the notes lack

    def of(self, notes: pl.DataFrame) -> dict[str, pl.DataFrame]:
        """Under each column's header, the notes' groups."""
        roster = read_roster(self.roster, notes) if self.roster else None
        return dict(groups_by(column, notes, roster) for column in self.columns)


def fairness(counts: pl.DataFrame, exam: Exam, groupings: dict[str, pl.DataFrame]) -> dict[str, Any]:
    """`pass_fail` and `subgroups`, from the rows of `pair_counts` whose notes are marked in full."""
    notes, passed = by_note(counts, exam.rubric).filter("whole"), None
    if exam.grading.pass_percent is not None and notes.height:
        passed = passes(counts.join(notes, on="note_key", how="semi"), exam)
    return {
        "pass_fail": _pass_fail(passed),
        "subgroups": [
            _subgroups(header, notes.join(groups, on="note_key", maintain_order="left"), passed)
            for header, groups in groupings.items()
        ],
    }


def _pass_fail(passed: pl.DataFrame | None) -> dict[str, Any] | None:
    if passed is None:
        return None
    counted = passed.unique("student").select(students=pl.len(), in_part=pl.sum("part"), **CELLS).row(0, named=True)
    return counted | table_figures(counted)


def _subgroups(header: str, notes: pl.DataFrame, passed: pl.DataFrame | None) -> dict[str, Any]:
    figures = by_subgroup(notes)
    figures["all"]["pass_fail"] = _pass_fail(passed)
    for group in figures["groups"]:
        group["pass_fail"] = None
        if passed is not None and group["students"] >= FEWEST_STUDENTS:
            group["pass_fail"] = _pass_fail(passed.join(notes.filter(group=group["group"]), on="note_key", how="semi"))
    return {"column": header, "summary": " ".join(_findings(header, figures["groups"], notes)), **figures}


def _findings(header: str, groups: list[dict[str, Any]], notes: pl.DataFrame) -> list[str]:
    tested = [group for group in groups if group["p"] is not None]
    if not groups:
        return ["No note is marked in full, so there are no totals to compare."]
    if len(groups) == 1:
        return [f"There is nothing to compare: every marked note has the {header} {groups[0]['group']}."]
    if notes.select(pl.col("group").n_unique().over("case_num").max()).item() == 1:
        return [f"Each case has one {header}, so DSM is 0 by its definition. Read SMD, and the difference in points."]
    if not tested:
        return [f"Nothing can be tested: that takes a group of {FEWEST_STUDENTS} students, and totals that vary."]
    flagged = sorted((group for group in tested if group["flagged"]), key=lambda group: -abs(group["dsm"]["value"]))
    findings = [_bias(group, notes) for group in flagged]
    if not flagged:
        findings.append(f"No group's DSM is beyond ±{MOST_DSM} by more than chance.")
        if any(max(-group["dsm"]["low"], group["dsm"]["high"]) > MOST_DSM for group in tested):
            findings.append("But these notes are too few to rule that out: mark more to narrow the intervals.")
    if small := len(groups) - len(tested):
        findings.append(f"Not tested, with under {FEWEST_STUDENTS} students: {small:,} of the {len(groups):,} groups.")
    return findings


def _bias(group: dict[str, Any], notes: pl.DataFrame) -> str:
    name, dsm = group["group"], group["dsm"]["value"]
    others = notes.filter(pl.col("group") != name).select((pl.col("model") - pl.col("faculty")).mean()).item()
    return (
        f"The model {'favours' if dsm > 0 else 'disadvantages'} {'the blanks' if name == BLANK else name} "
        f"(DSM {dsm:+.2f}): it differs from faculty by {group['mean_difference']['value']:+.2f} points a note for "
        f"them, and by {others:+.2f} for the others."
    )
