"""The last stages: the cross-validation report, and the release that it vouches for."""

import shutil
from dataclasses import asdict
from pathlib import Path

import polars as pl

from notescore_core.errors import NotescoreError
from notescore_core.files import read_json, write_json
from notescore_core.lineage.arrivals import record_baseline
from notescore_core.lineage.cross_validation import cross_validate
from notescore_core.lineage.labelling import SCORES
from notescore_core.lineage.models import release_weights
from notescore_core.lineage.packaging import finish_release
from notescore_core.lineage.plan import Plan
from notescore_core.lineage.probing import probe
from notescore_core.lineage.split import TRAINED_ON, leakage
from notescore_core.lineage.store import Output, Summary, share
from notescore_core.lineage.tokenizing import labelled_notes, unlabelled_notes
from notescore_core.lineage.tools import Tools
from notescore_core.parquet import read_table
from notescore_core.reports.cv_report import cv_report_html
from notescore_core.reports.verdict import verdict
from notescore_core.scoring.calibration import Calibration

WITHOUT_NOTES = "report-without-notes.html"  # for MLflow, which may be shared more widely than the notes


def cv_report(plan: Plan) -> None:
    def make(out: Path) -> Summary:
        stages = _stages(plan)
        scores = {name: pl.concat(read_table(model / SCORES) for model in models) for name, models in stages.items()}
        result = cross_validate(plan.exam, plan.split.folds, scores, plan.recipe.threshold)
        leaks = leakage(plan.split, [pair for models in stages.values() for pair in enumerate(models)])
        near_misses = probe(plan.exam, result, [model / "model" for model in stages[result.report["final"]]])
        report = {
            **result.report,
            "near_misses": near_misses,
            "leakage": leaks,
            "recipe": plan.recipe.model_dump(mode="json"),
        }
        report["verdict"] = verdict(report, plan.exam)
        write_json(out / "report.json", report)
        curves = _curves(plan, stages)
        for name, predictions in ("report.html", result.predictions), (WITHOUT_NOTES, None):
            (out / name).write_text(cv_report_html(report, plan.exam, predictions, curves), encoding="utf-8")
        result.predictions.write_parquet(out / "out_of_fold.parquet")
        write_json(out / "calibration.json", asdict(result.calibration))
        final = report["stages"][report["final"]]
        return {
            **{name: final[name] for name in ("char_f1", "char_precision", "char_recall", "found_f1", "kappa")},
            **{f"{name}_char_f1": report["stages"][name]["char_f1"] for name in stages},
            "keywords_char_f1": report["keywords"]["char_f1"],
            "final": report["final"],
            "leakage": leaks,
        }

    plan.cv_report.build(make)


def release_model(plan: Plan, tools: Tools) -> None:
    def make(out: Path) -> Summary:
        report = read_json(plan.cv_report / "report.json")
        if not report["leakage"]["passed"]:
            raise NotescoreError(f"Nothing is released after a leak: {'; '.join(report['leakage']['problems'])}.")
        weights = release_weights(plan, report["final"] == "pseudo", tools)
        share(weights / "model", out / "model")
        marks = plan.exam.labels.group_by("note_key").agg(marked="feature_key")  # `score` tells newer marks by them
        record = read_table(weights / TRAINED_ON).join(marks, on="note_key", how="left", maintain_order="left")
        record.write_parquet(out / TRAINED_ON)
        for name in "report.json", "report.html", "out_of_fold.parquet":
            shutil.copy(plan.cv_report / name, out)
        sample = labelled_notes(plan, set(plan.labelled["note_key"])) + unlabelled_notes(plan, most_per_shard=300)
        calibration = Calibration(**read_json(plan.cv_report / "calibration.json"))
        figures = finish_release(out / "model", plan.exam, calibration, sample)
        record_baseline(out / "model", plan.exam, read_table(out / "out_of_fold.parquet"))
        return {**weights.summary, **figures}

    plan.release_model.build(make)


def _stages(plan: Plan) -> dict[str, list[Output]]:
    """The rows of the report's table, each with its model for every fold."""
    stages = {"plain": plan.without_mlm.fold_models} if plan.without_mlm else {}
    stages["mlm" if plan.mlm_checkpoint.summary["notes"] else "plain"] = plan.fold_models
    if plan.needs_controls and any(model.summary["trained"] for model in plan.control_models):
        pairs = zip(plan.control_models, plan.fold_models, strict=True)
        stages["control"] = [control if control.summary["trained"] else first for control, first in pairs]
    if plan.refines:
        stages["pseudo"] = plan.refined_models
    return stages


def _curves(plan: Plan, stages: dict[str, list[Output]]) -> dict[str, list[tuple[int, float]]]:
    models = {f"{name}, fold {fold}": model for name, models in stages.items() for fold, model in enumerate(models)}
    curves = {
        name: read_table(model / "curve.parquet") for name, model in {"MLM": plan.mlm_checkpoint, **models}.items()
    }
    return {name: list(enumerate(curve["loss"], 1)) for name, curve in curves.items() if curve.height}
