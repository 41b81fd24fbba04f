"""`python -m benchmarks.live_weights EXAM CASE...` fits the live grader's weights.toml to the marks of these cases.

The marks play the faculty: the least sure pairs are marked, step by step, and the weights are fitted to the others.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from scipy.optimize import minimize
from scipy.special import expit

from notescore_core.exam.exam import PAIR, Exam
from notescore_core.exam.reader import read_exam
from notescore_core.scoring.live.grader import LiveGrader
from notescore_core.scoring.live.weighing import WEIGHTS_FILE, pooled, stacked

SHARES = (0, 0.02, 0.04, 0.07, 0.1, 0.13, 0.16, 0.2)
PENALTY = 1.5
# Marked notes hold too few flat contradictions for a fit to find how much they count.
AT_MOST = dict.fromkeys(("denied", "not_denied", "other_person", "other_number", "contrary"), -6.5)
HEADER = """# The log-odds that each kind of evidence adds, whatever the item. Fitted by
# benchmarks/live_weights.py to two model-written cases, with all-MiniLM-L6-v2. An exam's own marks adjust them.
"""


def marking(grader: LiveGrader, truth: pl.DataFrame, shares: tuple[float, ...] = SHARES) -> Iterator[float]:
    """Marks the least sure pairs up to each share in turn, as one who goes by the `confidence` of `score` would."""
    for share in shares:
        unmarked = grader.answers().join(truth, on=PAIR, how="semi").join(grader.marks, on=PAIR, how="anti")
        asked = unmarked.sort("confidence", *PAIR).head(round(share * truth.height) - grader.marks.height)
        grader.tell(pl.concat([grader.marks.drop("row"), truth.join(asked, on=PAIR, how="semi")]))
        yield share


def fit(grader: LiveGrader, truth: pl.DataFrame) -> dict[str, float]:
    gold = grader.pairs.join(truth, on=PAIR, how="left", maintain_order="left")["found"]
    parts = []
    for _ in marking(grader, truth):
        for column in grader.columns.values():
            evidence = column.item.evidence(column.marks)
            kept = (~grader.marked & gold.is_not_null().to_numpy())[column.rows]
            parts.append((stacked(evidence)[kept], evidence.real_NK[kept], gold[column.rows].filter(kept).to_numpy()))
    values, real, found = map(np.concatenate, zip(*parts, strict=True))

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        _, odds, inputs = pooled(values, real, weights.astype(np.float32))
        penalised = np.r_[0, weights[1:]] * PENALTY
        loss = (np.logaddexp(0, odds) - found * odds).sum(dtype=float) + penalised @ weights / 2
        return loss, (expit(odds) - found) @ inputs + penalised

    names = "constant", *evidence.values
    bounds = [(None, AT_MOST.get(name)) for name in names]
    weights = minimize(loss_and_gradient, np.zeros(len(names)), jac=True, method="L-BFGS-B", bounds=bounds).x
    return dict(zip(names, weights.round(2).tolist(), strict=True))


def unmarked(exam: Exam, cases: list[str]) -> tuple[Exam, pl.DataFrame]:
    """These cases without their marks, and the marks."""
    notes = exam.notes.filter(pl.col("case_num").is_in(cases))
    return replace(exam, notes=notes, labels=exam.labels.clear()), exam.labels.join(notes, on="note_key", how="semi")


if __name__ == "__main__":
    bare, marks = unmarked(read_exam(Path(sys.argv[1])), sys.argv[2:])
    fitted = fit(LiveGrader(bare), marks)
    WEIGHTS_FILE.write_text(HEADER + "".join(f"{name} = {weight}\n" for name, weight in fitted.items()))
