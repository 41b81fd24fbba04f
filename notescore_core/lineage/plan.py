"""Names every output that a recipe makes from an exam. A key holds what affects that output, and nothing else.

Reading a plan writes nothing: see `bookkeeping` for that.
"""

import logging
from dataclasses import dataclass, replace
from functools import cache, cached_property
from hashlib import sha256
from itertools import product
from pathlib import Path

import polars as pl

from notescore_core.config.recipe import Recipe
from notescore_core.config.settings import Pseudo
from notescore_core.errors import InputError
from notescore_core.exam.coverage import marked_in_full, piecemeal_cases
from notescore_core.exam.exam import PAIR, Exam
from notescore_core.exam.folds import FOLDS, extend_folds
from notescore_core.exam.home import Home
from notescore_core.exam.identity import Feature, canonical_id
from notescore_core.exam.near_copies import near_copies
from notescore_core.exam.sections import evidence_ranges
from notescore_core.files import read_json
from notescore_core.lineage.shards import SHARDS, extend_shards, interleave_cases
from notescore_core.lineage.snapshot import Snapshot
from notescore_core.lineage.split import TRAINED_ON, Split
from notescore_core.lineage.stages import STAGES
from notescore_core.lineage.store import NoteTable, Output, digest
from notescore_core.model.source import encoder_folder
from notescore_core.parquet import read_table
from notescore_core.scoring.live.embeddings import SETTING, live_encoder


@dataclass(frozen=True)
class Plan:
    snapshot: Snapshot
    recipe: Recipe
    own_mlm: bool = False  # for an experiment: MLM on today's notes, which later plans don't take over
    rival_mlm: Output | None = None  # in an ablation: fold models train for as much longer as this did

    # What there is to learn from

    @property
    def home(self) -> Home:
        return self.snapshot.home

    @cached_property
    def exam(self) -> Exam:
        return self.snapshot.read()

    @cached_property
    def features(self) -> list[Feature]:
        return sorted(self.exam.features, key=lambda feature: (feature.case, feature.text))

    @cached_property
    def labelled(self) -> pl.DataFrame:
        return self.exam.notes.join(self.exam.labels, on="note_key", how="semi", maintain_order="left")

    @cached_property
    def unlabelled(self) -> pl.DataFrame:
        notes = self.exam.notes.filter(pl.col("pn_history").str.contains(r"\S"))
        return notes.join(self.exam.labels, on="note_key", how="anti", maintain_order="left")

    @cached_property
    def unfinished(self) -> pl.DataFrame:
        """The notes with an item that nobody has marked, which pseudo labels may fill."""
        notes = self.exam.notes.filter(pl.col("pn_history").str.contains(r"\S"))
        return notes.join(
            marked_in_full(self.exam.rubric, self.exam.labels), on="note_key", how="anti", maintain_order="left"
        )

    @cached_property
    def split(self) -> Split:
        if self.folds.done:
            return Split.load(self.folds)
        copies = near_copies(self.labelled, self.exam.notes)
        table = extend_folds(self.fold_table.read(), self.labelled, copies, self.recipe.folds, self.recipe.seed)
        return Split(table.join(self.labelled, on="note_key", how="semi").sort("note_key"), copies)

    @cached_property
    def shard_members(self) -> pl.DataFrame:
        return extend_shards(self.shard_table.read(), self.unfinished, self.recipe.pseudo.shard_notes)

    @cached_property
    def shards(self) -> dict[str, pl.DataFrame]:
        """The notes of each shard that are still there, unchanged and unfinished."""
        table = self.shard_members.select("note_key", _shard="shard")
        members = table.join(self.unfinished, on="note_key").sort("_shard")
        return {
            str(shard): interleave_cases(notes) for (shard,), notes in members.group_by("_shard", maintain_order=True)
        }

    @property
    def refines(self) -> bool:
        return self.recipe.pseudo.rounds > 0 and bool(self.shards)

    @cached_property
    def pseudo(self) -> Pseudo:
        """The recipe's settings, less a second opinion that can't be had on this machine."""
        consults = self.refines and self.recipe.pseudo.second_opinion and _can_be_had(live_encoder())
        return self.recipe.pseudo.model_copy(update={"second_opinion": consults})

    @property
    def needs_controls(self) -> bool:
        """Otherwise the fold models are the refined ones' equals, or nobody asks for any."""
        return self.refines and self.recipe.control and not self.recipe.pseudo.as_long_as_marks

    @cached_property
    def new_cases(self) -> list[str]:
        """Cases with too few marked notes to teach themselves, in an exam where others have more."""
        counts = self.labelled["case_num"].value_counts().iter_rows()
        established = {canonical_id(case) for case, notes in counts if notes > self.recipe.pseudo.draft_below}
        return sorted({feature.case for feature in self.features} - established) if established else []

    @cached_property
    def live_cases(self) -> list[str]:
        """Cases that were mostly marked a pair at a time, or without words: the live grader fills in their marks."""
        return sorted(map(canonical_id, piecemeal_cases(self.exam, self.recipe.pseudo.draft_below)))

    @cached_property
    def drafted_cases(self) -> list[str]:
        """Cases whose pseudo labels come from a `pair` teacher, and not from the fold's own model."""
        if self.recipe.head == "pair":
            return []
        return sorted({f.case for f in self.features}) if self.recipe.pseudo.teacher == "pair" else self.new_cases

    @cached_property
    def needs_pair_teachers(self) -> bool:
        return self.refines and any(
            canonical_id(case) in self.drafted_cases for case in self.unfinished["case_num"].unique()
        )

    def training_labels(self, fold: int | None) -> pl.DataFrame:
        """The marks that a fold may learn from; all of them for the release (None)."""
        forbidden = set() if fold is None else self.split.forbidden(fold)
        return self.exam.labels.filter(~pl.col("note_key").is_in(forbidden))

    def require_labels(self) -> None:
        self._require_unseen_labels()
        for fold in (None, *range(self.recipe.folds)):
            if not self.training_labels(fold)["found"].any():
                raise InputError(
                    f"Too few marks to train and cross-validate a model: {self.labelled.height} notes are marked, "
                    "and at least two different ones must earn an item. "
                    f"Add them to train.csv, or mark them with `notescore review {self.home.exam_folder}`."
                )

    def _require_unseen_labels(self) -> None:
        """An exported model may be the encoder, unless it has learned the answers that it would be tested on."""
        record = Path(self.recipe.encoder) / TRAINED_ON
        if (
            record.exists()
            and (seen := read_table(record).filter(kind="label").join(self.labelled, on="note_key")).height
        ):
            raise InputError(
                f"The encoder {self.recipe.encoder} was trained on {seen.height} of this exam's marked notes, so "
                "cross-validation would flatter it. Start from a plain encoder, or from another exam's model."
            )

    # The outputs

    @cached_property
    def folds(self) -> Output:
        notes = self.exam.notes.select("note_key"), self.labelled.select("note_key")
        return self._output("folds", *notes, self.recipe.folds, self.recipe.seed)

    @cached_property
    def tokenizer(self) -> Output:
        return self._output("tokenizer", _encoder_fingerprint(self.recipe.encoder))

    @cached_property
    def tokenized_notes(self) -> Output:
        return self._output("tokenized_notes", self.tokenizer, self.labelled.select("note_key"))

    @cached_property
    def unlabelled_shards(self) -> dict[str, Output]:
        return {
            shard: self._output("unlabelled_shards", self.tokenizer, notes.select("note_key"))
            for shard, notes in self.shards.items()
        }

    @cached_property
    def mlm_checkpoint(self) -> Output:
        """The one made first, whatever notes came since, until `mlm_pin` is deleted."""
        if not self.recipe.mlm.epochs:
            return self._output("mlm_checkpoint", self.tokenizer)
        if self.mlm_pin.exists() and not self.own_mlm:
            pinned = Output(self.home.root, "mlm_checkpoint", read_json(self.mlm_pin))
            if pinned.done:
                return pinned
        return self._output("mlm_checkpoint", self.mlm_pin.stem, self.unlabelled.select("note_key"))

    @cached_property
    def fold_models(self) -> list[Output]:
        settings = self.recipe.head, self.rival_mlm
        return [
            self._output("fold_model", self._supervision(fold), *settings, sorted(self.split.held_out(fold)))
            for fold in range(self.recipe.folds)
        ]

    @cached_property
    def pair_teachers(self) -> list[Output]:
        return [self._output("pair_teacher", self._supervision(fold), fold) for fold in range(self.recipe.folds)]

    def pseudo_labels(self, fold: int, shard: str) -> Output:
        pseudo = self.recipe.pseudo
        drafts = [self.pair_teachers[fold], self.drafted_cases] if self.drafted_cases else None
        inputs = self.fold_models[fold], self.unlabelled_shards[shard]
        grader = self._grader_inputs[shard] if self.pseudo.second_opinion else None
        return self._output("pseudo_labels", *inputs, drafts, grader, pseudo.labelled_per_shard, self.refines)

    @cached_property
    def refined_models(self) -> list[Output]:
        return [
            self._output(
                "refined_model",
                model,
                [self.pseudo_labels(fold, shard) for shard in self.shards] if self.refines else None,
                [self.recipe.pseudo.model_dump(), sorted(self.split.forbidden(fold))] if self.refines else None,
            )
            for fold, model in enumerate(self.fold_models)
        ]

    @cached_property
    def control_models(self) -> list[Output]:
        return [self._output("control_model", model) for model in self.refined_models]

    @cached_property
    def without_mlm(self) -> "Plan | None":
        """The plan for the ablation's plain fold models, if the recipe asks for them."""
        if not (self.recipe.ablation and self.recipe.mlm.epochs):
            return None
        plain = self.recipe.mlm.model_copy(update={"epochs": 0})
        rival = self.mlm_checkpoint if self.recipe.control else None
        return replace(self, recipe=self.recipe.model_copy(update={"mlm": plain}), rival_mlm=rival)

    @cached_property
    def cv_report(self) -> Output:
        _, rubric, annotations = self.snapshot.outputs
        plain = self.without_mlm and self.without_mlm.fold_models
        settings = self.recipe.threshold, self.recipe.control, self.recipe.release_from  # the report records the recipe
        return self._output("cv_report", rubric, annotations, self.refined_models, plain, *settings)

    def release_start(self, all_pseudo_labels: bool) -> Output:
        if self.recipe.release_from == "encoder":
            return self.mlm_checkpoint
        return (self.refined_models if self.refines and all_pseudo_labels else self.fold_models)[0]

    def release_weights(self, all_pseudo_labels: bool) -> Output:
        """Apart from `release_model`, so that new points or another threshold train nothing."""
        teachers = self.refined_models if self.refines and (all_pseudo_labels or self.new_cases) else None
        start = self.release_start(all_pseudo_labels), self.recipe.head
        return self._output("release_weights", self._supervision(None), start, teachers, all_pseudo_labels)

    @cached_property
    def release_model(self) -> Output:
        return self._output("release_model", self.cv_report, self.release_weights(True))

    # The same by stage and partition

    @property
    def dimensions(self) -> dict[str, list[int] | list[str] | list[bool]]:
        return {"fold": list(range(self.recipe.folds)), "shard": list(self.shards), "all_pseudo_labels": [False, True]}

    def outputs_of(self, stage: str) -> dict[str, Output]:
        """By partition, spelled as in Dagster: `0|s001`."""
        partitions = product(*(self.dimensions[name] for name in STAGES[stage].by))
        return {"|".join(map(str, values)): STAGES[stage].output(self, *values) for values in partitions}

    def work_of(self, stage: str) -> dict[str, list[Output]]:
        """What making each partition leaves in the store: a model may come with a twin to compare it with."""
        arms = [self.outputs_of(stage)]
        if stage == "fold_model" and self.without_mlm:
            arms.append(self.without_mlm.outputs_of(stage))
        if stage == "refined_model" and self.needs_controls:
            arms.append(self.outputs_of("control_model"))
        return {partition: [arm[partition] for arm in arms] for partition in arms[0]}

    @property
    def outputs(self) -> list[Output]:
        own = [output for stage in STAGES for output in self.outputs_of(stage).values()]
        return own + (self.without_mlm.outputs if self.without_mlm else [])

    # What earlier runs have settled

    @property
    def fold_table(self) -> NoteTable:
        return NoteTable(self.home.root, f"folds-{self.recipe.folds}-{self.recipe.seed}", FOLDS)

    @property
    def shard_table(self) -> NoteTable:
        return NoteTable(self.home.root, f"shards-{self.recipe.pseudo.shard_notes}", SHARDS)

    @cached_property
    def mlm_pin(self) -> Path:
        recipe, version = self.recipe, STAGES["mlm_checkpoint"].version
        key = digest(version, self.tokenizer, recipe.mlm.model_dump(), recipe.max_tokens, recipe.seed)
        return self.home.root / "state" / "mlm" / f"{key}.json"

    @cached_property
    def _grader_inputs(self) -> dict[str, list[object]]:
        """By shard, what the live grader reads and a model doesn't."""
        encoder, rubric = _encoder_fingerprint(live_encoder()), self.exam.rubric
        return {
            shard: [encoder, *(evidence_ranges(each, rubric).sort(PAIR) for each in (self.labelled, notes))]
            for shard, notes in self.shards.items()
        }

    def _output(self, stage: str, *inputs: object) -> Output:
        return Output(self.home.root, stage, digest(STAGES[stage].version, *inputs))

    def _supervision(self, fold: int | None) -> list[object]:
        labels = self.training_labels(fold).drop("source")
        features = [feature.key for feature in self.features]
        recipe = self.recipe
        settings = recipe.train.model_dump(), recipe.max_tokens, recipe.seed
        return [self.mlm_checkpoint, labels, features, *settings, *self.live_cases]


@cache
def _can_be_had(encoder: str) -> bool:
    try:
        return bool(encoder_folder(encoder))
    except InputError:
        logging.getLogger(__name__).warning(
            f"The pseudo labels get no second opinion, since the live grader's encoder '{encoder}' could not be "
            f"downloaded. Set {SETTING} to a copy of it."
        )
        return False


def _encoder_fingerprint(encoder: str) -> object:
    """A hub name as it is; a folder by its files, wherever it lies. Weights are sampled: they run to gigabytes."""
    if not Path(encoder).is_dir():
        return encoder
    samples = {}
    for path in Path(encoder).iterdir():
        if path.is_file() and not path.name.startswith("."):
            size, sample = path.stat().st_size, sha256()
            with path.open("rb") as file:
                for position in range(0, size, max(size // 64, 1 << 18)):
                    file.seek(position)
                    sample.update(file.read(1 << 18))
            samples[path.name] = size, sample.hexdigest()
    return samples
