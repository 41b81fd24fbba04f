"""AdamW, with a running average of the weights that it passes through.

The average is part of the optimizer's state, so ZeRO splits, offloads and checkpoints it like the rest.
"""

from typing import Any, NamedTuple

import torch

from notescore_core.config.settings import Fit
from notescore_core.training.objectives import Objective


class Pace(NamedTuple):
    """How much one step counts."""

    rate_factor: float  # on each peak learning rate
    average_share: float  # of the new weights in the average
    last: bool  # the average then takes the weights' place


def adamw(objective: Objective, fit: Fit) -> torch.optim.AdamW:
    groups = [{**group, "peak_lr": group["lr"]} for group in objective.parameter_groups()]
    optimizer = torch.optim.AdamW(groups, weight_decay=fit.weight_decay, fused=True)
    if fit.averages:
        optimizer.register_step_post_hook(_update_average)
    return optimizer


def set_pace(optimizer: torch.optim.Optimizer, pace: Pace) -> None:
    for group in optimizer.param_groups:
        group.update(pace._asdict(), lr=group["peak_lr"] * pace.rate_factor)


@torch.no_grad()
def _update_average(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    for group in optimizer.param_groups:
        for weights in (weights for weights in group["params"] if weights.grad is not None):
            state = optimizer.state[weights]
            if "average" not in state:
                state["average"] = weights.clone()
            state["average"].lerp_(weights, group["average_share"])
            if group["last"]:
                weights.copy_(state["average"])
