"""Which parameters learn, and how fast."""

import re
from collections import defaultdict
from typing import Any

from torch import nn

from notescore_core.config.settings import Fit

LAYER = re.compile(r"\.layers?\.(\d+)\.")
ON_TOP = ".final_norm."  # ModernBERT's; whatever else lies outside the layers is below them
SMALL_RATE = 5e-4
SMALL_SIZE = 6 * 384**2  # MiniLM-L6's layers times its width squared


def prepare(model: Any, fit: Fit) -> None:
    """Before an engine takes the model over."""
    model.encoder.transformer.get_input_embeddings().requires_grad_(fit.train_embeddings)
    for module in model.modules():
        if isinstance(module, nn.Dropout) and not fit.dropout:
            module.p = 0.0


def encoder_rate(model: Any, fit: Fit) -> float:
    """The top layer's rate. Left open, it falls with the encoder's size: 5e-4 for MiniLM-L6, 2e-5 for a large one."""
    config = model.encoder.config
    size = config.num_hidden_layers * config.hidden_size**2
    return fit.learning_rate or SMALL_RATE * min(1, SMALL_SIZE / size) ** 0.95


def parameter_groups(model: Any, fit: Fit, head_boost: float) -> list[dict[str, Any]]:
    """AdamW's groups. Biases and norms don't decay."""
    top, layers = encoder_rate(model, fit), model.encoder.config.num_hidden_layers
    groups = defaultdict(list)
    for name, parameter in model.named_parameters():
        if not parameter.requires_grad:
            continue
        if name.startswith("encoder."):
            height = int(layer[1]) + 1 if (layer := LAYER.search(name)) else layers * (ON_TOP in name)
            rate = top * fit.bottom_rate ** (1 - height / layers)
        else:
            rate = fit.head_learning_rate or top * head_boost
        groups[rate, 0.0 if name.endswith("bias") or "norm" in name.lower() else fit.weight_decay].append(parameter)
    return [{"params": params, "lr": rate, "weight_decay": decay} for (rate, decay), params in groups.items()]
