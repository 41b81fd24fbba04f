"""What stands between a scoring and final grades."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from notescore_core.errors import InputError
from notescore_core.exam.decisions import Decisions, now
from notescore_core.exam.exam import PAIR
from notescore_core.exam.line_ends import other_keys
from notescore_core.grades.evidence import independent_marks, verdict
from notescore_core.grades.grades import count_pending, overridden
from notescore_core.grades.scored import LIVE, Scored, read_record

GO_ON = "Go on marking with: notescore review EXAM"


@dataclass(frozen=True)
class SignOff:
    """A request to make the grades final."""

    who: str
    reason: str | None = None  # for doing so despite objections

    def granted(self, scored: Scored, log: Decisions, out: Path) -> dict[str, Any]:
        """The record of it, with the evidence and whatever the reason overruled. Without a reason, those refuse it."""
        evidence = verdict(scored, independent_marks(scored, scored.exam, log))
        objections = list(_unfinished(scored, log, out))
        if read_record(out):
            objections += _unreviewed(scored, Scored.load(out), log, out)
        if evidence["result"] != "pass":
            measure = f"Measure it with: notescore review EXAM {out} --audit 30"
            remedy = measure if evidence["result"] == "none" else "Mark more notes, and train and score again."
            objections.append((evidence["summary"], GO_ON if scored.model == LIVE else remedy))
        if objections and not self.reason:
            listed = "".join(f"\n- {objection} {remedy}" for objection, remedy in objections)
            raise InputError(f'The grades were not made final.{listed}\nOr make them final anyway with --reason "WHY".')
        overruled = [objection for objection, _ in objections]
        return {"at": now(), "who": self.who, "reason": self.reason, "evidence": evidence, "overruled": overruled}


def lapsed(scored: Scored, earlier: Scored, log: Decisions) -> str | None:
    """A sentence on the decisions that counted in the `earlier` scores and do not in these."""
    count = log.on(earlier.exam).height - log.on(scored.exam).height
    return f"{count:,} decisions no longer count, as their note or item has changed or gone." if count > 0 else None


def _unfinished(scored: Scored, log: Decisions, out: Path) -> Iterator[tuple[str, str]]:
    for file, _ in scored.exam.left_out:
        yield f"The notes in {file} are left out.", "Correct the file, or take it away."
    if pending := count_pending(scored, log.on(scored.exam)):
        remedy = f"Score without --final, and decide them with: notescore review EXAM {out}"
        yield f"{pending:,} items still await review.", remedy
    if disputed := log.disputed(scored.exam).height:
        yield f"Raters disagree on {disputed:,} items.", f"Settle them with: notescore review EXAM {out} --settle"


def _unreviewed(scored: Scored, earlier: Scored, log: Decisions, out: Path) -> Iterator[tuple[str, str]]:
    """How these scores differ from the `earlier` ones in `out`, which are those that faculty saw."""
    notes, remedy = earlier.exam.notes, "If that is meant, score without --final first, and check the grades."
    keys = {*scored.exam.notes["note_key"], *(key for key, *_ in other_keys(scored.exam.notes))}
    gone = len(set(notes["note_key"]) - keys)
    if gone > notes.height / 2:  # leaving NOTES out would freeze the exam's own cohort in place of the one reviewed
        raise InputError(
            f"{gone:,} of the {notes.height:,} notes scored in {out} are not among these, so the grades were not "
            "made final. Give the NOTES that it was scored from, or use another --out."
        )
    if gone:
        yield f"{gone:,} of the notes scored in {out} have since changed or gone.", remedy
    if sentence := lapsed(scored, earlier, log):
        yield sentence, remedy
    if scored.standing and scored.model == earlier.model:  # each decision moves the live grader's other answers
        return
    answers = overridden(scored.answers, scored.exam.labels, log.on(scored.exam))
    both = answers.filter(pl.col("decided_by").is_in(["model", "live"])).join(earlier.answers, on=PAIR, suffix="_then")
    if changed := (both["found"] != both["found_then"]).sum():
        yield f"{changed:,} answers differ from those of model {earlier.model.name}, which were reviewed.", remedy
