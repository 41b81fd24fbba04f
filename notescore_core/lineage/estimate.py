"""How long `run` will take on this machine, worked out without loading a model."""

import time

import numpy as np
import polars as pl

from notescore_core.config.cpu import cpu_has_bfloat16
from notescore_core.config.placement import cards_for
from notescore_core.config.recipe import Recipe
from notescore_core.config.shape import encoder_shape
from notescore_core.exam.exam import Exam
from notescore_core.lineage.plan import Plan
from notescore_core.training.phases import planned_tokens

CHARACTERS_PER_TOKEN = 4
FLOAT32_EFFICIENCY, BFLOAT16_EFFICIENCY = 0.5, 0.85
GPU_FLOPS = 5e13  # assumed, not measured: a recent card in half precision
OVERHEAD_SECONDS = 8  # a model's loading, saving and tracking


def describe_run(exam: Exam, recipe: Recipe) -> str:
    seconds = sum(stage_seconds(exam, recipe).values())
    return f"A full run of the recipe `{recipe.name}` will take {_roughly(seconds, recipe)}."


def describe_rest(plan: Plan, release: bool) -> str:
    """The same for what the store doesn't have yet."""
    whole = stage_seconds(plan.exam, plan.recipe)
    left = {stage: _share_left(plan, stage) for stage in whole if release or stage != "release_model"}
    notes = f"{plan.labelled.height:,} marked and {plan.unlabelled.height:,} unmarked notes"
    size = f"Recipe `{plan.recipe.name}`, {notes}"
    if not any(left.values()):
        return f"{size}: nothing to train."
    seconds = sum(share * whole[stage] for stage, share in left.items())
    if plan.needs_pair_teachers:
        teaching = plan.recipe.model_copy(update={"head": "pair", "ablation": False})
        seconds += _share_left(plan, "pair_teacher") * stage_seconds(plan.exam, teaching)["fold_model"]
    return f"{size}. Estimated time: {_roughly(seconds, plan.recipe)}."


def stage_seconds(exam: Exam, recipe: Recipe) -> dict[str, float]:
    tokens = pl.col("pn_history").str.len_chars().sum() // CHARACTERS_PER_TOKEN
    unlabelled_notes = exam.notes.join(exam.labels, on="note_key", how="anti")
    unlabelled = unlabelled_notes.select(tokens).item()
    labelled = exam.notes.select(tokens).item() - unlabelled
    pseudo, folds = recipe.pseudo, recipe.folds
    in_shard = max(1, min(pseudo.shard_notes, unlabelled_notes.height))
    taught = round(unlabelled * min(1, (pseudo.labelled_per_shard or in_shard) / in_shard))
    rounds = pseudo.rounds if taught else 0
    features = exam.rubric.height / exam.rubric["case_num"].n_unique()
    in_fold = labelled * (folds - 1) // folds
    second_per_token = 2 * encoder_shape(recipe.encoder).layer_weights / _flops(recipe)

    def reading(tokens: int) -> float:
        return tokens * (features if recipe.head == "pair" else 1) * second_per_token

    def training(tokens: int) -> float:
        return OVERHEAD_SECONDS + 3 * tokens * second_per_token

    def refining(labelled: int) -> float:
        return training(planned_tokens(recipe, "refinement", labelled, taught, features))

    def supervising(labelled: int) -> float:
        return training(planned_tokens(recipe, "supervised", labelled, 0, features))

    return {
        "mlm_checkpoint": training(planned_tokens(recipe, "mlm", labelled, unlabelled, features)),
        "fold_model": (folds * supervising(in_fold) + reading(labelled)) * (2 if recipe.ablation else 1),
        "pseudo_labels": folds * reading(taught) if rounds else 0,
        "refined_model": rounds and folds * (rounds * refining(in_fold) + (rounds - 1) * reading(taught)),
        "release_model": (refining if rounds else supervising)(labelled) + 2 * reading(labelled) + OVERHEAD_SECONDS,
    }


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _share_left(plan: Plan, stage: str) -> float:
    outputs = [output for work in plan.work_of(stage).values() for output in work]
    return sum(not output.done for output in outputs) / max(len(outputs), 1)


def _roughly(seconds: float, recipe: Recipe) -> str:
    return f"about {duration(seconds)} " + ("on a recent GPU" if cards_for(recipe) else "on this CPU")


def _flops(recipe: Recipe) -> float:
    """The rate that training reaches. On a CPU, a share of what a bare float32 product does now."""
    if cards_for(recipe):
        return GPU_FLOPS
    matrix, times = np.ones((768, 768), np.float32), []
    for _ in range(8):
        started = time.perf_counter()
        matrix @ matrix
        times.append(time.perf_counter() - started)
    in_bfloat16 = recipe.device.precision != "fp32" and cpu_has_bfloat16()
    return (BFLOAT16_EFFICIENCY if in_bfloat16 else FLOAT32_EFFICIENCY) * 2 * len(matrix) ** 3 / min(times)
