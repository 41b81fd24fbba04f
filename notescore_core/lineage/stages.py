"""The one table of stages. Keys, Dagster's graph, the order of runs, the estimate and the clean-up all read it."""

from collections.abc import Callable
from dataclasses import dataclass

from notescore_core.lineage.store import Output

WHOLE = ""  # the one partition of a stage that has no others


@dataclass(frozen=True)
class Stage:
    output: Callable[..., Output]  # from a Plan, and a value for each of `by`
    # Raise it when the stage's code gives another output for the same inputs. Later stages follow by their keys.
    version: int = 1
    after: tuple[str, ...] = ()  # the assets that it waits for
    by: tuple[str, ...] = ()  # what it is partitioned by: keys of `Plan.dimensions`
    asset: bool = True  # False: the asset that needs it makes it on the way
    text_of: str | None = None  # if it holds notes' words, as text or tokens: its table whose `note_key` says whose


_NOTES = ("raw_notes", "annotations")

# In an order in which they can be made.
STAGES = {
    "raw_notes": Stage(lambda plan: plan.snapshot.outputs[0], text_of="table.parquet"),
    "rubric": Stage(lambda plan: plan.snapshot.outputs[1]),
    "annotations": Stage(lambda plan: plan.snapshot.outputs[2]),
    "folds": Stage(lambda plan: plan.folds, after=_NOTES),
    "tokenizer": Stage(lambda plan: plan.tokenizer, version=2, asset=False),
    "tokenized_notes": Stage(lambda plan: plan.tokenized_notes, after=_NOTES, text_of="tokens.parquet"),
    "unlabelled_shards": Stage(
        lambda plan, shard: plan.unlabelled_shards[shard], after=_NOTES, by=("shard",), text_of="tokens.parquet"
    ),
    # raw_notes is named too: in an exam with no shards, nothing else would make this wait for the files to be read.
    "mlm_checkpoint": Stage(lambda plan: plan.mlm_checkpoint, after=("unlabelled_shards", "raw_notes")),
    "fold_model": Stage(
        lambda plan, fold: plan.fold_models[fold],
        version=3,
        after=("mlm_checkpoint", "tokenized_notes", "folds", "rubric"),
        by=("fold",),
    ),
    "pair_teacher": Stage(lambda plan, fold: plan.pair_teachers[fold], version=3, by=("fold",), asset=False),
    "pseudo_labels": Stage(
        lambda plan, fold, shard: plan.pseudo_labels(fold, shard),
        after=("fold_model", "unlabelled_shards"),
        by=("fold", "shard"),
    ),
    "refined_model": Stage(
        lambda plan, fold: plan.refined_models[fold], after=("pseudo_labels", "fold_model"), by=("fold",)
    ),
    "control_model": Stage(lambda plan, fold: plan.control_models[fold], by=("fold",), asset=False),
    "cv_report": Stage(lambda plan: plan.cv_report, version=2, after=("refined_model",), text_of="out_of_fold.parquet"),
    "release_weights": Stage(
        lambda plan, pseudo: plan.release_weights(pseudo), version=4, by=("all_pseudo_labels",), asset=False
    ),
    "release_model": Stage(
        lambda plan: plan.release_model, version=2, after=("cv_report",), text_of="out_of_fold.parquet"
    ),
}
