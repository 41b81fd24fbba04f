"""Which parameters learn, and how fast."""

import re
from collections import defaultdict
from typing import Any

from torch import nn

from notescore_core.training.settings import Fit

LAYER = re.compile(r"\.layers?\.(\d+)\.")


def prepare(model: Any, fit: Fit) -> None:
    """Before an engine takes the model over."""
    model.encoder.transformer.get_input_embeddings().requires_grad_(fit.train_embeddings)
    for module in model.modules():
        if isinstance(module, nn.Dropout) and not fit.dropout:
            module.p = 0.0


def parameter_groups(model: Any, fit: Fit) -> list[dict[str, Any]]:
    """AdamW's groups, the top layer's first. Biases and norms don't decay."""
    groups = defaultdict(list)
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            decay = 0.0 if name.endswith("bias") or "norm" in name.lower() else fit.weight_decay
            groups[_rate(name, model.encoder.config.num_hidden_layers, fit), decay].append(parameter)
    order = sorted(groups, key=lambda key: (key[0] != fit.learning_rate, key))
    return [{"params": groups[key], "lr": key[0], "weight_decay": key[1]} for key in order]


def _rate(name: str, layers: int, fit: Fit) -> float:
    if not name.startswith("encoder."):
        return fit.head_learning_rate
    layer = LAYER.search(name)
    return fit.learning_rate * fit.layer_decay ** (layers - 1 - int(layer[1]) if layer else layers)
