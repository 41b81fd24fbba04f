"""Trains a model through its phases, and writes down what it learned from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import polars as pl

from notescore_core.config.placement import fitted_device
from notescore_core.errors import TrainingError
from notescore_core.lineage.plan import Plan
from notescore_core.lineage.split import TRAINED_ON
from notescore_core.lineage.store import Output, Summary, share
from notescore_core.lineage.tools import Tools
from notescore_core.model.tokens import TokenizedNote
from notescore_core.parquet import read_table
from notescore_core.scoring.predictor import Predictor
from notescore_core.training.job import Job, Step
from notescore_core.training.phases import Phase

RECORD = pl.Schema({"note_key": pl.String, "kind": pl.String})
CURVE = pl.Schema({"phase": pl.Int32, "step": pl.Int64, "loss": pl.Float64})
FLAT = 0.01  # the spread of a note's logits below which a model is not reading it


@dataclass
class Fitting:
    """The training that goes into one output. Phases that an earlier attempt finished are not run again."""

    plan: Plan
    output: Output
    tools: Tools
    seed: int
    model: str | Path = ""
    phases: int = 0
    tokens: int = 0
    record: pl.DataFrame = field(default_factory=RECORD.to_frame)

    def start_from(self, parent: Output) -> None:
        self.model = parent / "model"
        self.learn_from(parent)

    def learn_from(self, teacher: Output) -> None:
        """Whatever a teacher trained on reaches its student."""
        self.record = pl.concat([self.record, read_table(teacher / TRAINED_ON)])

    def train(self, phases: Sequence[Phase]) -> None:
        recipe = self.plan.recipe
        for phase in phases:
            folder = self.output.scratch / f"phase-{self.phases}"
            job = Job(
                phase,
                start=self.model,
                out=folder / "model",
                scratch=folder / "checkpoints",
                seed=self.seed + self.phases,
                max_tokens=recipe.max_tokens,
                zero=recipe.zero,
                device=fitted_device(recipe, phase.fit),
            )
            if not job.out.exists():
                self.tools.train(job, partial(self._plot, self.phases))
            labels, pseudo = phase.trained_on()
            for kind, keys in ("label", labels), ("pseudo", pseudo), ("mlm", [note.key for note in phase.notes]):
                self.record = pl.concat([self.record, pl.DataFrame([keys, [kind] * len(keys)], RECORD, orient="col")])
            self.model, self.phases, self.tokens = job.out, self.phases + 1, self.tokens + phase.tokens

    def save(self, out: Path) -> Summary:
        share(Path(self.model), out / "model")
        self.record.unique().sort("kind", "note_key").write_parquet(out / TRAINED_ON)
        points = [line.split() for line in self._curve.read_text("ascii").splitlines()] if self._curve.exists() else []
        # A kill can cut a line short, and a resumed run repeats the steps since its checkpoint.
        curve = pl.DataFrame([point for point in points if len(point) == len(CURVE)], list(CURVE), orient="row")
        curve = curve.cast(CURVE, strict=False).drop_nulls().unique(["phase", "step"], keep="last")
        curve.sort("phase", "step").write_parquet(out / "curve.parquet")
        return {"training_tokens": self.tokens, "steps": curve.height}

    @property
    def _curve(self) -> Path:
        return self.output.scratch / "curve.txt"

    def _plot(self, phase: int, step: Step) -> None:
        with self._curve.open("a", encoding="ascii") as file:
            file.write(f"\n{phase} {step.step} {step.loss}")


def require_alive(predictor: Predictor, notes: Sequence[TokenizedNote], name: str) -> None:
    """A collapsed model gives every token the same score."""
    sample = sorted(notes, key=lambda note: len(note.ids))[len(notes) // 2 :][:4]
    probability = pl.col("probability").cast(pl.Float64).clip(1e-30, 1 - 1e-9)
    logit = (probability / (1 - probability)).log()
    spreads = predictor.scores(sample, floor=0).group_by("note_key", "feature_key").agg(spread=logit.std())["spread"]
    spreads = spreads.drop_nulls()
    if spreads.len() and not (spreads.is_finite() & (spreads > FLAT)).any():
        raise TrainingError(
            f"{name} has collapsed: it gives every word of a note the same score. "
            "Lower train.learning_rate, raise train.warmup or try another seed."
        )
