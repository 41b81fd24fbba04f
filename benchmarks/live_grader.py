"""`python -m benchmarks.live_grader EXAM [CONTRASTS]`: the live grader's agreement as single pairs are marked.

The exam's marks play the faculty, with their words and then without. benchmarks/sitting.py does so with groups.
"""

import sys
from dataclasses import replace
from pathlib import Path

import polars as pl

from benchmarks.contrasts import COLUMNS, credit_table, placed
from benchmarks.live_weights import marking, unmarked
from notescore_core.exam.exam import NOTES, PAIR, Exam
from notescore_core.exam.reader import read_exam
from notescore_core.grades.grades import overridden
from notescore_core.metrics.counts import pair_counts, summarize
from notescore_core.scoring.live.grader import LiveGrader

SHOWN = (0, 0.04, 0.1, 0.16, 0.2)
TAUGHT = 0.1  # of the pairs are marked before the contrasts are graded


def agreement(grader: LiveGrader, truth: pl.DataFrame) -> str:
    grader.tell(truth.clear())
    grades = (overridden(grader.answers(), grader.marks) for share in marking(grader, truth) if share in SHOWN)
    return " | ".join(f"{summarize(pair_counts(each, truth))['kappa']:.3f}" for each in grades)


def contrasts(bare: Exam, truth: pl.DataFrame, sentences: pl.DataFrame) -> None:
    """Every fifth note gives way to its copies with a written-out statement, and is never marked."""
    test = replace(bare, notes=bare.notes.gather_every(5))
    test = replace(test, labels=truth.join(test.notes, on="note_key", how="semi"))
    others = replace(bare, notes=bare.notes.join(test.notes, on="note_key", how="anti"))
    grader = LiveGrader(others)
    truth = truth.join(others.notes, on="note_key", how="semi")
    list(marking(grader, truth, (0.02, 0.04, 0.07, TAUGHT)))
    copies = pl.DataFrame(list(placed(test, sentences)), COLUMNS, orient="row").with_columns(pn_num="note_key")
    marks, grader = (
        grader.marks,
        LiveGrader(replace(bare, notes=pl.concat([others.notes[NOTES.names()], copies[NOTES.names()]]))),
    )
    systems = {"No marks": grader.answers().join(copies, on=PAIR)}
    grader.tell(marks)
    credit_table(systems | {f"{TAUGHT:.0%} marked": grader.answers().join(copies, on=PAIR)})


if __name__ == "__main__":
    exam = read_exam(Path(sys.argv[1]))
    bare, marks = unmarked(exam, exam.rubric["case_num"].to_list())
    live = LiveGrader(bare)
    print(f"| Kappa, pairs marked | {' | '.join(f'{share:.0%}' for share in SHOWN)} |\n|---|{'---|' * len(SHOWN)}")
    print(f"| With words | {agreement(live, marks)} |", flush=True)
    print(f"| Yes or no only | {agreement(live, marks.with_columns(spans=pl.when(~pl.col('found')).then('spans')))} |")
    if sys.argv[2:]:
        contrasts(bare, marks, pl.read_csv(sys.argv[2], infer_schema=False))
