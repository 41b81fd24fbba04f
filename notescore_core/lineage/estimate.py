"""How long `run` will take on this machine, worked out without loading a model."""

import timeit
from collections.abc import Callable
from math import ceil
from typing import NamedTuple

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from notescore_core.config.cpu import cpu_has_bfloat16, whole_cores
from notescore_core.config.placement import cards_for, worker_count
from notescore_core.config.recipe import Recipe
from notescore_core.config.shape import encoder_shape
from notescore_core.exam.exam import Exam
from notescore_core.lineage.plan import Plan
from notescore_core.training.phases import planned_tokens

CHARACTERS_PER_TOKEN = 4
ROWS, WIDTH = 512, 384  # of the product that is timed
BFLOAT16_EFFICIENCY, FLOAT32_EFFICIENCY = 0.5, 0.72  # of that product's rate, which matters more where it is slower
PARALLEL_SHARE = 0.7  # of a step: what more cores can speed up
GPU_FLOPS = 5e13  # assumed, not measured: a recent card in half precision
OVERHEAD_SECONDS = 4  # a model's loading, saving and tracking
WORKER_SECONDS = 15  # to start
EXPORT_SECONDS = 8
REPORT_SECONDS = 20  # with the start of `run` itself
EMBEDDING_SECONDS, OPINION_SECONDS = 1.2e-4, 3e-5  # the live grader's, for a token: once, and for each fold


class Work(NamedTuple):
    """What one partition of a stage does."""

    trained: int = 0  # tokens
    read: float = 0
    seconds: float = OVERHEAD_SECONDS  # besides
    times: int = 1  # partitions


def describe_run(exam: Exam, recipe: Recipe) -> str:
    seconds = sum(stage_seconds(exam, recipe, _flops(recipe, _guessed_product)).values())
    return f"A full run of the recipe `{recipe.name}` will take {_roughly(seconds, recipe)}."


def describe_rest(plan: Plan, release: bool) -> str:
    """The same for what the store doesn't have yet."""
    stages = _work(plan.exam, plan.recipe)
    left = {stage: _share_left(plan, stage) for stage in stages if release or stage != "release_model"}
    notes = f"{plan.labelled.height:,} marked and {plan.unlabelled.height:,} unmarked notes"
    size = f"Recipe `{plan.recipe.name}`, {notes}"
    if not any(left.values()):
        return f"{size}: nothing to train."
    flops = _flops(plan.recipe, _timed_product)
    whole = stage_seconds(plan.exam, plan.recipe, flops)
    seconds = sum(share * whole[stage] for stage, share in left.items())
    if plan.needs_pair_teachers:
        teaching = plan.recipe.model_copy(update={"head": "pair", "ablation": False})
        seconds += _share_left(plan, "pair_teacher") * stage_seconds(plan.exam, teaching, flops)["fold_model"]
    return f"{size}. Estimated time: {_roughly(seconds, plan.recipe)}."


def workers_for(exam: Exam, recipe: Recipe, stage: str) -> int:
    return worker_count(recipe, _work(exam, recipe).get(stage, Work()).trained)


def stage_seconds(exam: Exam, recipe: Recipe, flops: float) -> dict[str, float]:
    """`flops` are those of one GPU or one core."""
    on_cpu, second_per_token = not cards_for(recipe), 2 * encoder_shape(recipe.encoder).layer_weights / flops

    def seconds(work: Work) -> float:
        workers = min(worker_count(recipe, work.trained), work.times)
        threads = max(whole_cores() // workers, 1) if on_cpu else 1
        computing = (3 * work.trained + work.read) * second_per_token * (1 - PARALLEL_SHARE + PARALLEL_SHARE / threads)
        return ceil(work.times / workers) * (computing + work.seconds + WORKER_SECONDS * (workers > 1))

    return {stage: seconds(work) for stage, work in _work(exam, recipe).items()}


def _work(exam: Exam, recipe: Recipe) -> dict[str, Work]:
    tokens = pl.col("pn_history").str.len_chars().sum() // CHARACTERS_PER_TOKEN
    unlabelled_notes = exam.notes.join(exam.labels, on="note_key", how="anti")
    unlabelled = unlabelled_notes.select(tokens).item()
    labelled = exam.notes.select(tokens).item() - unlabelled
    pseudo, folds = recipe.pseudo, recipe.folds
    in_shard = max(1, min(pseudo.shard_notes, unlabelled_notes.height))
    taught = round(unlabelled * min(1, (pseudo.labelled_per_shard or in_shard) / in_shard)) * bool(pseudo.rounds)
    rounds = pseudo.rounds if taught else 0
    features = exam.rubric.height / exam.rubric["case_num"].n_unique()
    passes, in_fold = features if recipe.head == "pair" else 1, labelled * (folds - 1) // folds
    consulted = (labelled + taught) * (pseudo.second_opinion and rounds > 0)
    models = 2 if recipe.ablation and recipe.mlm.epochs else 1
    students = rounds * (2 if recipe.control and not pseudo.as_long_as_marks else 1)
    first = planned_tokens(recipe, "supervised", in_fold, 0, features)
    refining = planned_tokens(recipe, "refinement", in_fold, taught, features)
    release = planned_tokens(recipe, "refinement" if rounds else "supervised", labelled, taught, features)
    return {
        "mlm_checkpoint": Work(planned_tokens(recipe, "mlm", labelled, unlabelled, features)),
        "fold_model": Work(models * first, models * passes * labelled / folds, times=folds),
        "pseudo_labels": Work(0, passes * taught, consulted * (OPINION_SECONDS + EMBEDDING_SECONDS / folds), folds),
        "refined_model": Work(
            students * refining, max(rounds - 1, 0) * passes * taught, students * OVERHEAD_SECONDS, folds
        ),
        "cv_report": Work(seconds=REPORT_SECONDS),
        "release_model": Work(release, 2 * passes * labelled, OVERHEAD_SECONDS + EXPORT_SECONDS),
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


def _guessed_product(recipe: Recipe) -> float:
    """FLOPS, for `check`, which imports no PyTorch. bfloat16 is about three times as fast as NumPy's float32."""
    hidden, weight = np.ones((ROWS, WIDTH), np.float32), np.ones((WIDTH, 4 * WIDTH), np.float32)
    return _rate(lambda: hidden @ weight) * (3 if _in_bfloat16(recipe) else 1)


def _timed_product(recipe: Recipe) -> float:
    """FLOPS of the very product that training uses."""
    import torch

    from notescore_core.model.packed.products import dense

    dtype = torch.bfloat16 if _in_bfloat16(recipe) else torch.float32
    hidden, layer = torch.ones(ROWS, WIDTH, dtype=dtype), torch.nn.Linear(WIDTH, 4 * WIDTH, dtype=dtype)
    return _rate(lambda: dense(hidden, layer))


def _in_bfloat16(recipe: Recipe) -> bool:
    return recipe.device.precision != "fp32" and cpu_has_bfloat16()


def _rate(product: Callable[[], object]) -> float:
    with threadpool_limits(1):
        return 8 * ROWS * WIDTH**2 / min(timeit.repeat(product, number=1, repeat=20))


def _flops(recipe: Recipe, product: Callable[[Recipe], float]) -> float:
    efficiency = BFLOAT16_EFFICIENCY if _in_bfloat16(recipe) else FLOAT32_EFFICIENCY
    return GPU_FLOPS if cards_for(recipe) else efficiency * product(recipe)
