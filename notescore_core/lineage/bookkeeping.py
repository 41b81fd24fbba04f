"""What a run writes down about its plan, and what it clears away."""

from pathlib import Path

import polars as pl

from notescore_core.exam.exam import Exam
from notescore_core.exam.home import Home
from notescore_core.files import read_json, reading, remove, write_json
from notescore_core.lineage.out_of_fold import NOT_LEARNED_FROM
from notescore_core.lineage.plan import Plan
from notescore_core.lineage.stages import STAGES
from notescore_core.lineage.store import Summary, digest, discard, finished, lock, prune
from notescore_core.scoring.live.embeddings import forget_phrases


def settle(plan: Plan) -> None:
    """Fixes the folds, shards and MLM checkpoint that a plan chooses, so that later plans keep to them.

    Call it before reading the plan, which would otherwise choose while another process may be settling.
    """

    def save_split(out: Path) -> Summary:
        folds = plan.split.folds
        plan.fold_table.add(folds)
        plan.split.save(out)
        return {
            "notes_per_fold": [folds.filter(fold=fold).height for fold in range(plan.recipe.folds)],
            "notes_outside_cv": folds.filter(fold=-1).height,
            "near_copies": plan.split.copies.height,
        }

    with lock(plan.home.root, "plan"):
        plan.folds.build(save_split)
        plan.shard_table.add(plan.shard_members)
        if plan.recipe.mlm.epochs and not plan.own_mlm:
            write_json(plan.mlm_pin, plan.mlm_checkpoint.key)


def remember(plan: Plan) -> None:
    """Makes these the outputs that the home keeps for this recipe, in place of those for earlier notes."""
    settings = plan.recipe.model_dump(exclude=NOT_LEARNED_FROM)
    name = digest(settings) + "-own-mlm" * plan.own_mlm
    write_json(_kept(plan.home) / f"{name}.json", [output.name for output in plan.outputs])


def prune_superseded(home: Home) -> None:
    prune(home.root, {name for kept in _kept(home).glob("[!.]*.json") for name in read_json(kept)})


def forget_withdrawn(home: Home, exam: Exam) -> None:
    """Deletes each output, of any recipe, that holds the words of a note that the exam no longer has.

    Models stay, and the rest can be made again without training. Raters' comments on such a note are erased too.
    """
    home.log.erase_comments(home.memory.withdrawn(exam))
    forget_phrases(home.root, exam.notes["note_key"])
    stale = [
        output
        for name, stage in STAGES.items()
        for output in finished(home.root, name)
        if stage.text_of and lists_withdrawn(output / stage.text_of, exam)
    ]
    if stale:
        remove(home.root / "work")  # an unfinished job may hold any note
    for output in stale:
        discard(output)


def lists_withdrawn(table: Path, exam: Exam) -> bool:
    with reading(table):
        keys = pl.read_parquet(table, columns=["note_key"], glob=False)
    return not keys.join(exam.notes, on="note_key", how="anti").is_empty()


def _kept(home: Home) -> Path:
    return home.root / "state" / "kept"
