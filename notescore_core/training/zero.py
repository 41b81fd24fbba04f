"""The ZeRO engine: one rank of a DeepSpeed job, in a process that a launcher has started."""

import os
from pathlib import Path
from typing import Any

import deepspeed
import torch
from deepspeed.utils import safe_get_full_fp32_param

from notescore_core.config.gpus import own_cards
from notescore_core.model.device import has_bfloat16
from notescore_core.training.job import Job
from notescore_core.training.objectives import Objective, objective_for
from notescore_core.training.optimizer import Pace, adamw, set_pace

# Elements in one exchange of gradients or weights. DeepSpeed's default of 500 million costs gigabytes of GPU memory.
BUCKET = 50_000_000


def join_ranks() -> torch.device:
    """Meets the other ranks at the launcher's rendezvous, and returns this one's device."""
    # On CPUs DeepSpeed would compile a shared-memory op at start-up: half a minute, and a C++ compiler.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    if own_cards():
        device, backend = torch.device("cuda", int(os.environ["LOCAL_RANK"])), "nccl"
        torch.cuda.set_device(device)
    else:
        device, backend = torch.device("cpu"), "gloo"
    deepspeed.init_distributed(backend, auto_mpi_discovery=False, verbose=False)
    return device


def deepspeed_config(job: Job, model: Any, bf16: bool) -> dict[str, Any]:
    width = model.encoder.config.hidden_size
    bucket = min(BUCKET, sum(parameter.numel() for parameter in model.parameters()))
    return {
        "train_micro_batch_size_per_gpu": 1,  # required, but unused: the loop batches by tokens
        "managed_gradient_accumulation": False,  # the number of passes varies, so every step() is a boundary
        "gradient_clipping": job.phase.fit.clip,
        "bf16": {"enabled": bf16},
        "zero_force_ds_cpu_optimizer": False,  # PyTorch's fused AdamW also runs on CPUs, and needs no compiler
        "zero_optimization": {
            "stage": job.zero.stage,
            "reduce_bucket_size": bucket,
            "allgather_bucket_size": bucket + bucket % 2,
            "stage3_param_persistence_threshold": 10 * width,  # biases and norms stay whole
            "stage3_max_reuse_distance": 4 * width**2,  # only attention's projections are used twice in a row
            "offload_optimizer": {
                "device": "cpu" if job.zero.offload else "none",
                "pin_memory": bool(own_cards()),
            },
        },
    }


class ZeroEngine:
    """Splits the optimizer's state (stage 1), the gradients (2) and the weights (3) over the ranks."""

    def __init__(self, job: Job, objective: Objective) -> None:
        self.device = join_ranks()
        self.rank, self.ranks = torch.distributed.get_rank(), torch.distributed.get_world_size()
        bf16 = {"auto": has_bfloat16(self.device), "bf16": True, "fp32": False}[job.device.precision]
        self.arrangement = f"zero{job.zero.stage}-{self.ranks}ranks-{'bf16' if bf16 else 'fp32'}"
        self._job, self._objective = job, objective
        self._optimizer = adamw(objective, job.phase.fit)
        config = deepspeed_config(job, objective.model, bf16)
        self._engine, *_ = deepspeed.initialize(model=objective.model, optimizer=self._optimizer, config=config)

    def accumulate(self, rows: list[Any], weight: float) -> torch.Tensor:
        loss = self._objective.loss(self._engine, rows).float() * weight
        self._engine.backward(loss * self.ranks)  # DeepSpeed averages over ranks, and `weight` has done that
        return loss.detach()

    def step(self, pace: Pace) -> None:
        set_pace(self._optimizer, pace)
        self._engine.step()

    def total(self, values: torch.Tensor) -> list[float]:
        torch.distributed.all_reduce(values)
        return values.tolist()

    def save_state(self, folder: Path) -> None:
        self._engine.save_checkpoint(str(folder), tag="zero", save_latest=False)

    def load_state(self, folder: Path) -> None:
        self._engine.load_checkpoint(str(folder), tag="zero")

    def trained_model(self) -> Any:
        # The engine's own model is in bf16 or in pieces, so the optimizer's fp32 weights go into a new one.
        job, whole = self._job, None
        if self.rank == 0:
            torch.manual_seed(job.seed)
            whole = objective_for(job.phase, job.start, job.max_tokens).model
        for name, parameter in self._objective.model.named_parameters():
            weights = safe_get_full_fp32_param(parameter) if parameter.requires_grad else None
            if whole is not None and weights is not None:
                whole.get_parameter(name).data.copy_(weights)
        return whole
