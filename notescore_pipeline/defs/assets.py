"""The lineage as Dagster assets. Each calls one core stage, which does nothing if its output is in the store."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import asdict
from itertools import groupby

import dagster as dg

from notescore_core.lineage import labelling, models, releasing, tokenizing
from notescore_core.lineage.arrivals import drift_of_arrivals
from notescore_core.lineage.bookkeeping import remember
from notescore_core.lineage.plan import Plan
from notescore_core.lineage.stages import STAGES, WHOLE
from notescore_core.lineage.store import digest
from notescore_core.lineage.tools import Tools
from notescore_pipeline.defs import checks
from notescore_pipeline.defs.checks import specs
from notescore_pipeline.defs.partitions import partitions_by, register_partitions
from notescore_pipeline.defs.resources import Lineage
from notescore_pipeline.defs.steps import AssetStep

warnings.filterwarnings("ignore", "Parameter `backfill_policy`", dg.BetaWarning)


def stage(check: str) -> Callable[[Callable[..., dg.MaterializeResult]], dg.AssetsDefinition]:
    """An asset for the stage of the function's name, with its place in the graph from the table of stages."""

    def decorate(make: Callable[..., dg.MaterializeResult]) -> dg.AssetsDefinition:
        after, by = STAGES[make.__name__].after, STAGES[make.__name__].by
        # Shards are quick, and share a run; a fold's training has its own.
        policy = dg.BackfillPolicy.single_run() if "shard" in by else dg.BackfillPolicy.multi_run(1)
        return dg.asset(
            deps=after,
            partitions_def=partitions_by(by),
            backfill_policy=policy if by else None,
            check_specs=specs(make.__name__, check),
        )(make)

    return decorate


@dg.multi_asset(
    specs=[
        dg.AssetSpec("raw_notes", description="The exam's notes, validated. A row is a note."),
        dg.AssetSpec("rubric", description="The rubric, validated. A row is an item of a case."),
        dg.AssetSpec("annotations", description="Marks from the files and the faculty. A row is a (note, item)."),
    ],
    check_specs=[
        *specs("raw_notes", "files_read_cleanly"),
        *specs("rubric", "cases_have_notes"),
        *specs("annotations", "features_have_examples"),
    ],
)
def exam_files(context: dg.AssetExecutionContext, lineage: Lineage) -> Iterator[dg.MaterializeResult]:
    """Reads the exam's files together, so that the three tables agree with each other."""
    plan = lineage.plan(reread=True)
    plan.require_labels()
    plan.snapshot.make_current()
    remember(plan)
    register_partitions(context.instance, plan)
    yield AssetStep(context, plan, "raw_notes").result(checks.files_read_cleanly(plan))
    yield AssetStep(context, plan, "rubric").result(checks.cases_have_notes(plan))
    yield AssetStep(context, plan, "annotations").result(checks.features_have_examples(plan))


@stage(check="near_copies_share_a_fold")
def folds(context: dg.AssetExecutionContext, lineage: Lineage) -> dg.MaterializeResult:
    """A row is a marked note and its fold. A note never changes fold, and near copies share one."""
    plan = lineage.plan()
    return AssetStep(context, plan, "folds").result(checks.near_copies_share_a_fold(plan))


@stage(check="notes_have_tokens")
def tokenized_notes(context: dg.AssetExecutionContext, lineage: Lineage) -> dg.MaterializeResult:
    """A row is a marked note's token ids and character offsets."""
    plan = lineage.plan()
    tokenizing.tokenized_notes(plan)
    return AssetStep(context, plan, "tokenized_notes").result(checks.notes_have_tokens(plan))


@stage(check="holds_no_labelled_note")
def unlabelled_shards(context: dg.AssetExecutionContext, lineage: Lineage) -> dg.MaterializeResult:
    """A row is an unmarked note's token ids and offsets. New notes make new shards, and old ones stay."""
    step = AssetStep(context, lineage.plan(), "unlabelled_shards")
    for shard in step.outputs:
        tokenizing.unlabelled_shard(step.plan, shard)
    return step.result(checks.holds_no_labelled_note(step.plan, step.outputs.values()))


@stage(check="read_no_labelled_note")
def mlm_checkpoint(context: dg.AssetExecutionContext, lineage: Lineage) -> dg.MaterializeResult:
    """The encoder after masked-language-model training on unmarked notes; the plain one where that is off."""
    step = AssetStep(context, lineage.plan(), "mlm_checkpoint")
    with step.tracked() as tools:
        _tokenize_all_shards(step.plan)
        models.mlm_checkpoint(step.plan, tools)
    return step.result(checks.read_no_labelled_note(step.plan))


@stage(check="no_leakage")
def fold_model(context: dg.AssetExecutionContext, lineage: Lineage) -> dg.MaterializeResult:
    """A model trained on the other folds' marks, with its predictions for this fold's notes."""
    step, fold = AssetStep(context, lineage.plan(), "fold_model"), int(context.partition_key)
    with step.tracked() as tools:
        models.fold_model(step.plan, fold, tools)
    return step.result(checks.no_leakage(step.plan, [(fold, step.output)]))


@stage(check="teacher_finds_something")
def pseudo_labels(context: dg.AssetExecutionContext, lineage: Lineage) -> dg.MaterializeResult:
    """A row is a token of a shard's note, an item, and the probability that this fold's own teacher gives it."""
    step = AssetStep(context, lineage.plan(), "pseudo_labels")
    with step.tracked() as tools:
        for fold, keys in groupby(sorted(key.split("|") for key in step.outputs), lambda key: int(key[0])):
            _label(step.plan, fold, [shard for _, shard in keys], tools)
    return step.result(checks.teacher_finds_something(step.plan, step.outputs.values()))


@stage(check="no_leakage")
def refined_model(context: dg.AssetExecutionContext, lineage: Lineage) -> dg.MaterializeResult:
    """The fold's model after training on its own pseudo labels, with its predictions for this fold's notes."""
    step, fold = AssetStep(context, lineage.plan(), "refined_model"), int(context.partition_key)
    with step.tracked() as tools:
        _tokenize_all_shards(step.plan)
        _label(step.plan, fold, list(step.plan.shards), tools)
        models.refined_model(step.plan, fold, tools)
    model = step.output if step.plan.refines else step.plan.fold_models[fold]
    return step.result(checks.no_leakage(step.plan, [(fold, model)]))


@stage(check="no_leakage")
def cv_report(context: dg.AssetExecutionContext, lineage: Lineage) -> dg.MaterializeResult:
    """Cross-validated accuracy after each stage, as JSON and as one HTML page."""
    step = AssetStep(context, lineage.plan(), "cv_report")
    with step.tracked(gpus=False) as tools:
        releasing.cv_report(step.plan)
        if tools.run:
            tools.run.attach(step.output / releasing.WITHOUT_NOTES)
            tools.run.attach(step.output / "report.json")
    page = dg.MetadataValue.path(step.output / "report.html")
    run = step.mlflow_urls.get(WHOLE)
    links = {"report": dg.MetadataValue.url(f"{run}/artifacts/{releasing.WITHOUT_NOTES}")} if run else {}
    return step.result(checks.verdict("no_leakage", **step.output.summary["leakage"]), page=page, **links)


@stage(check="knows_every_feature")
def release_model(context: dg.AssetExecutionContext, lineage: Lineage) -> dg.MaterializeResult:
    """One model, trained by the same recipe on all marks and registered as a version in MLflow."""
    from notescore_pipeline.registry.versions import Registry

    step = AssetStep(context, lineage.plan(), "release_model")
    registry = Registry(step.plan.home)
    version = registry.version_of(step.output.key)
    with step.tracked(always=not version) as tools:
        if tools.run:
            releasing.release_model(step.plan, tools)
            version = registry.register(step.output.folder, step.output.key, tools.run.id)
            # What MLflow shows when versions are compared.
            tools.run.tag({"mlflow.runName": f"version {version}"})
            tools.run.log({"cv": step.plan.cv_report.summary})
    return step.result(checks.knows_every_feature(step.plan), version=version)


@dg.asset(deps=[release_model], check_specs=specs("champion", "no_drift", "passed_the_gate"))
def champion(lineage: Lineage) -> dg.MaterializeResult:
    """The gate's decision on the newest release. If it passes, MLflow's `champion` alias moves to it."""
    from notescore_pipeline.registry.promotion import consider
    from notescore_pipeline.registry.versions import Registry

    plan = lineage.plan()
    registry = Registry(plan.home)
    if not (version := registry.version_of(plan.release_model.key)):
        raise dg.Failure("No version is registered for the current notes and recipe. Materialize release_model first.")
    drift = drift_of_arrivals(plan, registry.resolve(version).folder, registry.champion_folder())
    decision = consider(plan.home, version, drift)
    return dg.MaterializeResult(
        data_version=dg.DataVersion(champion_key(plan)),
        metadata={"version": version, **asdict(decision)},
        check_results=[
            checks.verdict("no_drift", not drift, findings=drift),
            checks.verdict("passed_the_gate", decision.promoted, reasons=decision.reasons),
        ],
    )


def champion_key(plan: Plan) -> str:
    return digest(plan.release_model, plan.unlabelled_shards)


def _tokenize_all_shards(plan: Plan) -> None:
    """A backfill fixes its partitions at the click, so it lacks those of a file that had only just come."""
    for shard in plan.shards:
        tokenizing.unlabelled_shard(plan, shard)


def _label(plan: Plan, fold: int, shards: list[str], tools: Tools) -> None:
    models.pair_teacher(plan, fold, tools)
    labelling.pseudo_labels(plan, fold, shards, tools)


ASSETS = [value for value in list(globals().values()) if isinstance(value, dg.AssetsDefinition)]
