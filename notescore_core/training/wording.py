"""Starts a checklist output from its feature's wording, so that it has a meaning before it has examples."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from notescore_core.model.packed import Packed
from notescore_core.model.span_model import SpanModel
from notescore_core.model.windows import windows

SAMPLE_TOKENS = 4000
SHRINKAGE = 1.0  # of the tokens' covariance towards its mean variance
BIAS = -6.0


@torch.no_grad()
def start_from_wording(model: SpanModel, notes: Sequence[np.ndarray]) -> None:
    """Each fresh output becomes the linear discriminant between its wording and the tokens of `notes` at large."""
    model.eval()
    enough = np.searchsorted(np.cumsum([len(ids) for ids in notes]), SAMPLE_TOKENS) + 1
    ordinary = torch.cat([_vectors(model, ids[:SAMPLE_TOKENS]) for ids in notes[:enough]])
    centre = ordinary.mean(dim=0)
    ordinary -= centre
    covariance = ordinary.T @ ordinary / len(ordinary)
    covariance += (SHRINKAGE * covariance.diagonal().mean() + 1e-6) * torch.eye(len(centre))
    wordings = {row: model.tokenizer.encode(model.card.features[row].wording) for row in model.fresh}
    for row, ids in wordings.items():
        if len(ids):
            direction = torch.linalg.solve(covariance, _vectors(model, ids).mean(dim=0) - centre)
            spread = (ordinary @ direction).square().mean().sqrt()
            direction /= spread.clamp(min=float(direction.norm()) * 0.05 + 1e-6)  # a few notes may hardly vary
            model.head.weight[row], model.head.bias[row] = direction, BIAS - direction @ centre
    model.train()


def _vectors(model: SpanModel, ids: np.ndarray) -> Tensor:
    laid_out = windows(model.tokenizer, ids, model.card.max_tokens)
    return torch.cat([model.encoder(Packed.of([window]))[window.own] for window in laid_out])
