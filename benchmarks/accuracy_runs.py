"""The trainings behind docs/accuracy.md. Each ends in predictions for notes that it has never seen."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from notescore_core.config.recipe import Recipe
from notescore_core.exam.exam import Exam
from notescore_core.exam.identity import Feature
from notescore_core.files import read_json, write_json
from notescore_core.lineage.examples import labelled_examples, pseudo_examples
from notescore_core.lineage.labelling import average
from notescore_core.model.source import encoder_folder
from notescore_core.model.token_table import tokenize_notes
from notescore_core.model.tokens import NoteTokenizer, TokenizedNote
from notescore_core.scoring.calibration import Calibration, decide, fit_calibration
from notescore_core.scoring.predictor import Predictor
from notescore_core.training import phases
from notescore_core.training.examples import Example
from notescore_core.training.job import Job, Step

HELD_OUT_CONCEPTS = 10
SHOTS = 10


def only(exam: Exam, notes: pl.DataFrame) -> Exam:
    return Exam(exam.rubric, notes, exam.labels.join(notes, on="note_key", how="semi"))


def split(exam: Exam, every: int, first: int = 0) -> tuple[Exam, Exam]:
    """The other notes, and every nth one."""
    chosen = pl.int_range(pl.len()) % every == first
    return only(exam, exam.notes.filter(~chosen)), only(exam, exam.notes.filter(chosen))


def quarter(exam: Exam) -> Exam:
    return replace(exam, labels=split(exam, 4)[1].labels)


def held_out_concepts(exam: Exam) -> pl.DataFrame:
    """Evenly spread over the rubric, which goes from frequent to rare."""
    return exam.rubric.gather_every(max(1, exam.rubric.height // HELD_OUT_CONCEPTS)).head(HELD_OUT_CONCEPTS)


def with_shots(exam: Exam, shots: int) -> Exam:
    """Keeps each held-out concept's first `shots` finds, and its absences from the notes that hold any of those."""
    concepts = held_out_concepts(exam)
    new = exam.labels.join(concepts, on="feature_key", how="semi", maintain_order="left")
    finds = new.filter("found").filter(pl.int_range(pl.len()).over("feature_key") < shots)
    absences = new.filter(~pl.col("found")).join(finds, on="note_key", how="semi")
    return replace(exam, labels=pl.concat([exam.labels.join(concepts, on="feature_key", how="anti"), finds, absences]))


@dataclass(frozen=True)
class Model:
    """A folder, with what it and the models before it cost to train."""

    folder: Path
    tokens: int = 0
    seconds: float = 0.0
    calibration: Calibration = Calibration()  # noqa: RUF009 (frozen)


class Bench:
    """Keeps every model in `cache`, so that rows share models and a stopped run goes on where it was."""

    def __init__(self, recipe: Recipe, features: Sequence[Feature], cache: Path) -> None:
        self.recipe, self.features, self.cache = recipe, features, cache
        self.encoder = Model(encoder_folder(recipe.encoder))
        self.tokenizer = NoteTokenizer.from_encoder(self.encoder.folder)

    def fold_models(self, name: str, exam: Exam) -> list[Model]:
        """As in the lineage, calibrated out of fold. Without notes to teach on, only the first one is needed."""
        labelled = only(exam, exam.notes.join(exam.labels, on="note_key", how="semi", maintain_order="left"))
        start, unlabelled = self.encoder, self._unlabelled(exam)
        if self.recipe.mlm.epochs and unlabelled:
            start = self._train(f"{name}-mlm", start, [phases.adaptation(self.recipe, unlabelled)])
        models, scores = [], []
        for fold in range(self.recipe.folds if unlabelled else 1):
            training, held_out = split(labelled, self.recipe.folds, fold)
            models.append(self.supervised(f"{name}-fold{fold}", training, start))
            scores.append(self._scores(models[-1], self._tokens(held_out.notes)))
        calibration = fit_calibration(pl.concat(scores), exam.labels, self.recipe.threshold)
        return [replace(model, calibration=calibration) for model in models]

    def supervised(self, name: str, exam: Exam, start: Model | None = None) -> Model:
        plan = phases.supervised(self.recipe, self.features, self._examples(exam))
        return self._train(name, start or self.encoder, plan)

    def release(self, name: str, exam: Exam, folds: Sequence[Model]) -> Model:
        """The first fold's model goes on with all labels, and with the folds' mean pseudo labels for other notes."""
        notes = self._unlabelled(exam) if self.recipe.pseudo.rounds else []
        if not notes:
            return self.supervised(name, exam, folds[0])
        scores = average([self._scores(teacher, notes) for teacher in folds])
        pseudo = pseudo_examples(notes, scores, self.features, self.recipe.pseudo.soft)
        plan = phases.refinement(self.recipe, self.features, self._examples(exam), pseudo, self.recipe.seed)
        return self._train(name, folds[0], plan)

    def predict(self, model: Model, exam: Exam) -> pl.DataFrame:
        return decide(self._scores(model, self._tokens(exam.notes), exam.features), model.calibration)

    def _train(self, name: str, model: Model, plan: Sequence[phases.Phase]) -> Model:
        from notescore_core.training.loop import train

        for index, phase in enumerate(plan):
            folder, steps, began = self.cache / f"{name}-{index}", list[Step](), time.process_time()
            if not (folder / "cost.json").exists():
                print(f"Training {name}: {phase.name}, {phase.tokens:,} tokens", flush=True)
                device = self.recipe.device.model_copy(update={"checkpoint_seconds": 10**6})  # a cost is a whole run's
                seed = self.recipe.seed + model.tokens
                job = Job(phase, model.folder, folder / "model", folder, seed, self.recipe.max_tokens, device=device)
                train(job, steps.append)
                write_json(folder / "cost.json", [sum(step.tokens for step in steps), time.process_time() - began])
            tokens, seconds = read_json(folder / "cost.json")
            model = Model(folder / "model", model.tokens + tokens, model.seconds + seconds, model.calibration)
        return model

    def _scores(self, model: Model, notes: list[TokenizedNote], features: list[Feature] | None = None) -> pl.DataFrame:
        return Predictor.load(model.folder).scores(notes, features)

    def _examples(self, exam: Exam) -> list[Example]:
        return labelled_examples(self._tokens(exam.notes), exam.labels, self.features)

    def _unlabelled(self, exam: Exam) -> list[TokenizedNote]:
        return self._tokens(exam.notes.join(exam.labels, on="note_key", how="anti", maintain_order="left"))

    def _tokens(self, notes: pl.DataFrame) -> list[TokenizedNote]:
        return tokenize_notes(self.tokenizer, notes)
