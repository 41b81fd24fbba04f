"""Starts a checklist output from its item's wording, so that it has a meaning before it has examples."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from notescore_core.model.packed import Packed
from notescore_core.model.span_model import SpanModel
from notescore_core.model.windows import windows

SAMPLE_TOKENS = 4000
LEAST_SPREAD = 0.1  # a few short notes may hardly vary
BIAS = -6.0


@torch.no_grad()
def start_from_wording(model: SpanModel, notes: Sequence[np.ndarray]) -> None:
    """Points each fresh output at what sets its wording apart, scaled to a spread of 1 on the tokens of `notes`."""
    model.eval()
    enough = int(np.searchsorted(np.cumsum([len(ids) for ids in notes]), SAMPLE_TOKENS)) + 1
    ordinary = torch.cat([_vectors(model, ids[:SAMPLE_TOKENS]) for ids in notes[:enough]])
    centre = ordinary.mean(dim=0)
    wordings = {row: model.tokenizer.encode(feature.wording) for row, feature in enumerate(model.card.features)}
    meanings = {row: _vectors(model, ids).mean(dim=0) for row, ids in wordings.items() if len(ids)}
    # The notes count as one more wording, so that a rubric's only item still differs from the mean.
    common = torch.stack([centre, *meanings.values()]).mean(dim=0)
    for row in meanings.keys() & model.fresh:
        direction = functional.normalize(meanings[row] - common, dim=0)
        direction /= ((ordinary - centre) @ direction).square().mean().sqrt().clamp(min=LEAST_SPREAD)
        model.head.weight[row], model.head.bias[row] = direction, BIAS - direction @ centre
    model.train()


def _vectors(model: SpanModel, ids: np.ndarray) -> Tensor:
    laid_out = windows(model.tokenizer, ids, model.card.max_tokens)
    return torch.cat([model.encoder(Packed.of([window]))[window.own] for window in laid_out])
