"""The stages that train: MLM, each fold's models, and the release's weights."""

from collections.abc import Sequence
from math import isclose
from pathlib import Path

import polars as pl

from notescore_core.exam.exam import PAIR
from notescore_core.files import replacing
from notescore_core.lineage.drafting import with_drafts
from notescore_core.lineage.examples import labelled_examples, pseudo_examples
from notescore_core.lineage.fitting import Fitting, require_alive
from notescore_core.lineage.labelling import SCORES, allowed, corrected, floor, fold_pseudo_labels, majority
from notescore_core.lineage.plan import Plan
from notescore_core.lineage.store import Output, Summary
from notescore_core.lineage.tokenizing import labelled_notes, unlabelled_notes
from notescore_core.lineage.tools import Tools
from notescore_core.metrics.counts import pair_counts, summarize
from notescore_core.model.tokens import TokenizedNote
from notescore_core.parquet import read_table
from notescore_core.scoring.decoding import decode
from notescore_core.scoring.predictor import Predictor
from notescore_core.training import phases
from notescore_core.training.examples import Example

LAST_ROUND = "last_round.parquet"
AS_LONG = 0.1  # trainings that differ by less are equal


def mlm_checkpoint(plan: Plan, tools: Tools) -> None:
    def make(out: Path) -> Summary:
        fitting = Fitting(plan, plan.mlm_checkpoint, tools, plan.recipe.seed, plan.recipe.encoder)
        unmarked = set(plan.unlabelled["note_key"])  # a partly marked note is in a shard too, but may be held out
        notes = unlabelled_notes(plan) if plan.recipe.mlm.epochs else []
        notes = [note for note in notes if note.key in unmarked and len(note.ids)]
        if notes:
            fitting.train([phases.adaptation(plan.recipe, notes)])
        else:
            from notescore_core.model.masked_model import save_plain

            fitting.model = plan.mlm_checkpoint.scratch / "plain"
            if not fitting.model.exists():
                with replacing(fitting.model) as partial:
                    save_plain(plan.recipe.encoder, partial)
        return {"notes": len(notes), **fitting.save(out)}

    plan.mlm_checkpoint.build(make)


def fold_model(plan: Plan, fold: int, tools: Tools) -> None:
    def make(out: Path) -> Summary:
        fitting = _start(plan, plan.fold_models[fold], fold, tools)
        examples = _examples(plan, fold)
        (phase,) = phases.supervised(plan.recipe, plan.features, examples)
        lacking = plan.rival_mlm.summary["training_tokens"] if plan.rival_mlm else 0
        fitting.train([phase.lasting(phase.tokens + lacking) if lacking else phase])
        return _finish(fitting, examples, fold, out)

    plan.require_labels()
    plan.fold_models[fold].build(make)
    if plan.without_mlm:
        mlm_checkpoint(plan.without_mlm, tools)
        fold_model(plan.without_mlm, fold, tools)


def pair_teacher(plan: Plan, fold: int, tools: Tools) -> None:
    """A `pair` model reads an item's wording, so it can draft pseudo labels for a case that it has hardly seen."""

    def make(out: Path) -> Summary:
        fitting = _start(plan, plan.pair_teachers[fold], fold, tools)
        examples = _examples(plan, fold)
        fitting.train(phases.supervised(plan.recipe, plan.features, examples, head="pair"))
        return _finish(fitting, examples, None, out)

    if plan.needs_pair_teachers:
        plan.pair_teachers[fold].build(make)


def refined_model(plan: Plan, fold: int, tools: Tools) -> None:
    recipe, teacher = plan.recipe, plan.fold_models[fold]

    def make(out: Path) -> Summary:
        if not plan.refines:
            return {"rounds": 0, "fold_model": teacher.summary}
        scores = fold_pseudo_labels(plan, fold)
        fitting = _start(plan, plan.refined_models[fold], fold, tools)
        fitting.start_from(teacher)
        if plan.needs_pair_teachers:
            fitting.learn_from(plan.pair_teachers[fold])
        examples = _examples(plan, fold)
        notes = allowed(plan, fold, unlabelled_notes(plan, recipe.pseudo.labelled_per_shard))
        for round in range(recipe.pseudo.rounds):
            if round:
                with tools.progress(f"labelling, round {round + 1}", len(notes)) as advance:
                    scores = Predictor.load(Path(fitting.model)).scores(notes, None, floor(plan), advance)
                scores = corrected(plan, fold, notes, scores)
                scores.write_parquet(out / LAST_ROUND)
            if recipe.pseudo.start == "encoder":
                fitting.start_from(plan.mlm_checkpoint)
            _refine(fitting, examples, notes, scores)
        return {"rounds": recipe.pseudo.rounds, "pseudo_notes": len(notes), **_finish(fitting, examples, fold, out)}

    plan.refined_models[fold].build(make)
    if plan.needs_controls:
        _control_model(plan, fold, tools)


def _control_model(plan: Plan, fold: int, tools: Tools) -> None:
    """The refined model's training over again, on marks alone."""
    pseudo, first = plan.recipe.pseudo, plan.fold_models[fold]

    def make(out: Path) -> Summary:
        fitting = _start(plan, plan.control_models[fold], fold, tools)
        tokens = plan.refined_models[fold].summary["training_tokens"]
        if pseudo.start == "teacher":
            fitting.start_from(first)
        elif isclose(tokens := tokens // pseudo.rounds, first.summary["training_tokens"], rel_tol=AS_LONG):
            return {"trained": False}
        examples = _examples(plan, fold)
        fitting.train([phase.lasting(tokens) for phase in phases.supervised(plan.recipe, plan.features, examples)])
        return {"trained": True, **_finish(fitting, examples, fold, out)}

    plan.control_models[fold].build(make)


def release_weights(plan: Plan, all_pseudo_labels: bool, tools: Tools) -> Output:
    """The recipe on all marks. Where pseudo labels did harm, only a new case's drafts are kept: it has little else."""
    recipe, output = plan.recipe, plan.release_weights(all_pseudo_labels)

    def make(out: Path) -> Summary:
        fitting, examples = _start(plan, output, recipe.folds, tools), _examples(plan, None)
        notes = unlabelled_notes(plan, recipe.pseudo.labelled_per_shard) if plan.refines else []
        notes = [note for note in notes if all_pseudo_labels or note.case in plan.new_cases]
        fitting.start_from(plan.release_start(all_pseudo_labels))
        if notes:
            _refine(fitting, examples, notes, majority([_last_round(plan, fold) for fold in range(recipe.folds)]))
        else:
            fitting.train(phases.supervised(recipe, plan.features, examples))
        return {"pseudo_notes": len(notes), **_finish(fitting, examples, None, out)}

    output.build(make)
    return output


def _start(plan: Plan, output: Output, fold: int, tools: Tools) -> Fitting:
    fitting = Fitting(plan, output, tools, seed=plan.recipe.seed + 100 * (fold + 1))
    fitting.start_from(plan.mlm_checkpoint)
    return fitting


def _examples(plan: Plan, fold: int | None) -> list[Example]:
    labels = with_drafts(plan, plan.training_labels(fold))
    return labelled_examples(labelled_notes(plan, set(labels["note_key"])), labels, plan.features)


def _refine(fitting: Fitting, examples: Sequence[Example], notes: list[TokenizedNote], scores: pl.DataFrame) -> None:
    plan, recipe = fitting.plan, fitting.plan.recipe
    scores = scores.join(plan.exam.labels, on=PAIR, how="anti", maintain_order="left")
    pseudo = pseudo_examples(notes, scores, plan.features, plan.pseudo)
    fitting.train(phases.refinement(recipe, plan.features, examples, pseudo, fitting.seed + fitting.phases))


def _last_round(plan: Plan, fold: int) -> pl.DataFrame:
    if plan.recipe.pseudo.rounds > 1:
        return read_table(plan.refined_models[fold] / LAST_ROUND)
    return fold_pseudo_labels(plan, fold)


def _finish(fitting: Fitting, examples: Sequence[Example], fold: int | None, out: Path) -> Summary:
    """Saves a model that has not collapsed and, for a fold, its scores on the held-out notes."""
    plan, predictor = fitting.plan, Predictor.load(Path(fitting.model))
    require_alive(predictor, [example.note for example in examples], fitting.output.stage)
    summary = {"labelled_notes": len(examples), **fitting.save(out)}
    if fold is None:
        return summary
    held_out = plan.split.held_out(fold)
    with fitting.tools.progress("scoring held-out notes", len(held_out)) as advance:
        scores = predictor.scores(labelled_notes(plan, held_out), progress=advance)
    scores.write_parquet(out / SCORES)
    predictions = decode(scores, 0.5).with_columns(found=pl.col("spans").list.len() > 0)
    labels = plan.exam.independent_labels.filter(pl.col("note_key").is_in(held_out))
    figures = summarize(pair_counts(predictions, labels))
    return {**summary, "held_out_notes": len(held_out), "char_f1": figures["char_f1"], "found_f1": figures["found_f1"]}
