"""The cross-validation report as one self-contained page."""

import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import polars as pl

from notescore_core.exam.exam import PAIR, Exam
from notescore_core.metrics.bootstrap import FEW_NOTES
from notescore_core.metrics.counts import pair_counts
from notescore_core.reports.charts import Chart, Line, loss_chart, reliability_chart
from notescore_core.reports.highlight import Segment, segments
from notescore_core.reports.pages import render
from notescore_core.reports.verdict import costliest

STAGE_NAMES = {
    "keywords": "Keyword matcher",
    "plain": "Model",
    "mlm": "Model + MLM",
    "control": "Trained as long as with pseudo labels",
    "pseudo": "+ pseudo labels",
}
KIND_NAMES = {
    "negated": "denies it",
    "affirmed": "reports what should be denied",
    "unsure": "says it was not asked, or is planned",
    "person": "says it of someone else",
    "opposite": "says the opposite",
    "number": "has another number or unit",
    "side": "has another side",
    "similar": "names something similar",
    "right": "is right",
}
ITEMS_SHOWN = 8
ERRORS_SHOWN = 6  # of each kind
CONTEXT = 400  # characters either side of a marked span


def cv_report_html(
    report: dict[str, Any], exam: Exam, predictions: pl.DataFrame | None, curves: Mapping[str, Line]
) -> str:
    """Without `predictions` the page quotes no note. Curves named "stage, fold k" share a chart for each stage."""
    wording = {feature.key: feature.wording for feature in exam.features}
    bins = [(row["confidence"], row["accuracy"]) for row in report["calibration"]["bins"]]
    return render(
        "cv_report.html",
        report=report,
        final=report["stages"][report["final"]],
        stage_names=STAGE_NAMES,
        kind_names=KIND_NAMES,
        few_notes=FEW_NOTES,
        costliest=costliest(report)[:ITEMS_SHOWN],
        wording=wording,
        reliability=reliability_chart(bins) if bins else None,
        curves=_loss_charts(curves),
        errors=None if predictions is None else _worst_errors(exam, predictions),
        recipe=json.dumps(report["recipe"], indent=2),
    )


def _loss_charts(curves: Mapping[str, Line]) -> list[Chart]:
    stages: dict[str, dict[str, Line]] = defaultdict(dict)
    for name, curve in curves.items():
        if curve:
            stages[name.partition(",")[0]][name] = curve
    return [loss_chart(STAGE_NAMES.get(stage, stage), lines) for stage, lines in stages.items()]


def _worst_errors(exam: Exam, predictions: pl.DataFrame) -> dict[str, list[dict[str, Any]]]:
    labels = exam.independent_labels.join(predictions, on=PAIR, how="semi")
    pairs = (
        pair_counts(predictions, labels)
        .join(labels.select(*PAIR, gold_spans="spans"), on=PAIR)
        .join(predictions.select(*PAIR, "spans", "confidence"), on=PAIR)
        .with_columns(wrong=pl.col("fp") + pl.col("fn"))
    )
    agreed = pl.col("gold") == pl.col("predicted")
    return {
        "Wrong decisions, surest first": _quote(pairs.filter(~agreed), "confidence", exam),
        "Right decisions with the wrong words": _quote(pairs.filter(agreed, pl.col("wrong") > 0), "wrong", exam),
    }


def _quote(pairs: pl.DataFrame, worst: str, exam: Exam) -> list[dict[str, Any]]:
    shown = (
        pairs.sort(worst, *PAIR, descending=True)
        .unique("note_key", keep="first", maintain_order=True)
        .head(ERRORS_SHOWN)
        .join(exam.notes.select("note_key", "pn_num", "case_num", "pn_history"), on="note_key", maintain_order="left")
    )
    return [
        {**row, "segments": _abridged(segments(row["pn_history"], {"gold": row["gold_spans"], "model": row["spans"]}))}
        for row in shown.iter_rows(named=True)
    ]


def _abridged(pieces: list[Segment]) -> list[Segment]:
    """Leaves out the middle of long unmarked stretches."""
    return [
        piece
        if piece.names or len(piece.text) <= 2.5 * CONTEXT
        else piece._replace(text=f"{piece.text[:CONTEXT]} […] {piece.text[-CONTEXT:]}")
        for piece in pieces
    ]
