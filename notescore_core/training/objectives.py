"""What the training loop minimizes: a model, the rows of each epoch and the loss on some of them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from notescore_core.config.settings import Mlm, Train
from notescore_core.model.masked_model import MaskedModel
from notescore_core.model.packed import Packed
from notescore_core.model.span_model import SpanModel
from notescore_core.training import rates
from notescore_core.training.phases import Head, Phase
from notescore_core.training.rows import MaskedRow, MaskedRows, SpanRow, SpanRows
from notescore_core.training.wording import start_from_wording


class Objective(ABC):
    loss_scale = 1.0  # on the mean loss
    _head_boost = 2.0  # the head's rate over the encoder's, where the recipe leaves it open

    def __init__(self, phase: Phase, model: MaskedModel | SpanModel, rows: MaskedRows | SpanRows) -> None:
        rates.prepare(model, phase.fit)
        self.model = model
        self.epochs = phase.epochs
        self.learning_rate = rates.encoder_rate(model, phase.fit)
        self._fit = phase.fit
        self._rows = rows

    def parameter_groups(self) -> list[dict[str, Any]]:
        return rates.parameter_groups(self.model, self._fit, self._head_boost)

    def rows(self, epoch: int, rng: np.random.Generator) -> Sequence[Any]:
        """Shuffled and augmented. Each row has `ids`, `types` and `count`, its number of loss terms."""
        return self._rows(rng)

    @abstractmethod
    def loss(self, model: Any, rows: Sequence[Any]) -> Tensor:
        """The sum over the rows' terms. `model` is `self.model` as an engine has wrapped it."""


class MaskedObjective(Objective):
    def __init__(self, phase: Phase, fit: Mlm, start: str | Path, max_tokens: int) -> None:
        model = MaskedModel.start(start)
        super().__init__(phase, model, MaskedRows(phase, fit, model.tokenizer, max_tokens))

    def loss(self, model: Any, rows: Sequence[MaskedRow]) -> Tensor:
        packed = Packed.of(rows)
        positions = np.concatenate([start + row.positions for start, row in zip(packed.starts, rows, strict=True)])
        logits = model(packed, positions).float()
        answers = torch.from_numpy(np.concatenate([row.answers for row in rows])).to(logits.device, non_blocking=True)
        return functional.cross_entropy(logits, answers, reduction="sum")


class SpanObjective(Objective):
    def __init__(self, phase: Phase, fit: Train, start: str | Path, max_tokens: int) -> None:
        model = SpanModel.start(start, cast(Head, phase.head), phase.features, max_tokens)
        super().__init__(phase, model, SpanRows(phase, fit, model.tokenizer, max_tokens))
        self._outputs = model.head.out_features
        self._positive_weight = fit.positive_weight
        if phase.head == "checklist":
            self.loss_scale = 100.0  # nearly all terms are easy zeros, which would leave the gradient near Adam's eps
            self._head_boost = 30.0  # an output learns only in the few steps that hold its item
            notes = [example.note.ids for example in (*phase.examples, *phase.pseudo)]
            if fit.start_from_wording and model.fresh and notes:
                start_from_wording(model, notes)

    def loss(self, model: Any, rows: Sequence[SpanRow]) -> Tensor:
        packed = Packed.of(rows)
        logits = model(packed).float()
        targets = np.full((len(packed.ids), self._outputs), np.nan, dtype=np.float32)
        peaks = []
        for start, row in zip(packed.starts, rows, strict=True):
            own = slice(start + row.own.start, start + row.own.stop)
            targets[own, row.outputs] = row.targets
            if len(row.unplaced):  # found, but not where: the best token should fire
                peaks.append(logits[own, row.unplaced].amax(dim=0))
        wanted = torch.from_numpy(targets).to(logits.device, non_blocking=True)
        known, wanted = ~wanted.isnan(), wanted.nan_to_num()
        weights = known * (1 + (self._positive_weight - 1) * wanted)
        total = functional.binary_cross_entropy_with_logits(logits, wanted, weights, reduction="sum")
        return total - self._positive_weight * sum(functional.logsigmoid(peak).sum() for peak in peaks)


def objective_for(phase: Phase, start: str | Path, max_tokens: int) -> Objective:
    """`start` is an encoder or a saved model."""
    if isinstance(phase.fit, Mlm):
        return MaskedObjective(phase, phase.fit, start, max_tokens)
    return SpanObjective(phase, phase.fit, start, max_tokens)
