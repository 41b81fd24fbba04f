"""What the training loop needs from the hardware, and the engine for one device. ZeRO's is in zero.py."""

from pathlib import Path
from typing import Any, Protocol

import torch

from notescore_core.config.cpu import cpu_has_bfloat16
from notescore_core.model.device import has_bfloat16, pick_device
from notescore_core.training.bfloat16 import Bfloat16Copies
from notescore_core.training.job import Job
from notescore_core.training.objectives import Objective
from notescore_core.training.optimizer import Pace, adamw, set_pace


class Engine(Protocol):
    """Every rank calls the same methods in the same order."""

    rank: int
    ranks: int
    device: torch.device
    arrangement: str  # engines of one arrangement can read each other's checkpoints

    def accumulate(self, rows: list[Any], weight: float) -> torch.Tensor:
        """Adds the gradient of the rows' loss times `weight` to the step's, and returns that product."""

    def step(self, pace: Pace) -> None: ...

    def total(self, values: torch.Tensor) -> list[float]:
        """The sums over all ranks. This waits for the device and for the other ranks."""

    def save_state(self, folder: Path) -> None: ...

    def load_state(self, folder: Path) -> None: ...

    def trained_model(self) -> Any:
        """The whole model in fp32 on rank 0, and None on the others."""


def engine_for(job: Job, objective: Objective) -> Engine:
    if job.device.activation_checkpointing:
        objective.model.encoder.checkpoint_activations()
    objective.model.train()
    if job.zero.stage == 0:
        return SingleDevice(job, objective)
    from notescore_core.training.zero import ZeroEngine  # DeepSpeed is Linux-only, and slow to import

    return ZeroEngine(job, objective)


class SingleDevice:
    """Plain PyTorch in this process: fp32 weights, under autocast where the device has bf16."""

    rank, ranks, arrangement = 0, 1, "single"

    def __init__(self, job: Job, objective: Objective) -> None:
        self.device = pick_device()
        self._job, self._objective = job, objective
        self._model = objective.model.to(self.device)
        self._optimizer = adamw(objective, job.phase.fit)
        native = cpu_has_bfloat16() if self.device.type == "cpu" else has_bfloat16(self.device)
        self._mixed = {"auto": native, "bf16": True, "fp32": False}[job.device.precision]
        self._copies = Bfloat16Copies(self._model) if self._mixed and self.device.type == "cpu" else None

    def accumulate(self, rows: list[Any], weight: float) -> torch.Tensor:
        with torch.autocast(self.device.type, torch.bfloat16 if self._mixed else None, enabled=self._mixed):
            loss = self._objective.loss(self._copies or self._model, rows) * weight
        loss.backward()
        return loss.detach()

    def step(self, pace: Pace) -> None:
        # The fused AdamW divides by `grad_scale` as it reads, which spares clipping a pass over the gradients.
        norm = torch.nn.utils.get_total_norm([each.grad for each in self._model.parameters() if each.grad is not None])
        self._optimizer.grad_scale = (norm / self._job.phase.fit.clip).clamp(min=1)  # type: ignore[attr-defined]
        set_pace(self._optimizer, pace)
        self._optimizer.step()
        self._optimizer.zero_grad()
        self._weights_changed()

    def total(self, values: torch.Tensor) -> list[float]:
        return values.tolist()

    def save_state(self, folder: Path) -> None:
        torch.save({"model": self._model.state_dict(), "optimizer": self._optimizer.state_dict()}, folder / "state.pt")

    def load_state(self, folder: Path) -> None:
        state = torch.load(folder / "state.pt", map_location="cpu", weights_only=True)
        self._model.load_state_dict(state["model"])
        self._optimizer.load_state_dict(state["optimizer"])
        self._weights_changed()

    def trained_model(self) -> Any:
        return self._model

    def _weights_changed(self) -> None:
        if self._copies:
            self._copies.refresh()
