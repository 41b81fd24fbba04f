"""How a training job is laid out on machines. These settings change speed and memory, not what is learned."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator


class Device(BaseModel):
    """How a machine's GPUs or CPU are used."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    pass_tokens: int = Field(default=4096, ge=1)  # the most in a forward pass; a small card gets fewer
    activation_checkpointing: bool = False  # a card that needs it gets it anyway
    precision: Literal["auto", "fp32", "bf16"] = "auto"  # auto: bf16 where the GPU or CPU has it
    allow_cpu: bool = False  # let an encoder that is meant for a GPU train without one
    checkpoint_seconds: float = Field(default=300, ge=0, allow_inf_nan=False)
    workers: int | None = Field(default=None, ge=1)  # folds that `run` works on at once; None: what the machine allows


class Zero(BaseModel):
    """DeepSpeed ZeRO. Stage 0 trains in the calling process, without DeepSpeed."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    stage: int = Field(default=0, ge=0, le=3)
    processes: int = Field(default=1, ge=1)  # on each machine, one to a GPU
    offload: bool = False  # keep the optimizer's state in main memory
    hostfile: Path | None = None  # machines to reach through ssh, this one first
    nodes: int = Field(default=1, ge=1)  # machines that a scheduler has started, this one included

    @property
    def spans_machines(self) -> bool:
        return self.hostfile is not None or self.nodes > 1

    @model_validator(mode="after")
    def _check_layout(self) -> Self:
        if self.stage == 0 and (self.processes > 1 or self.spans_machines):
            raise ValueError(
                "zero.stage=0 trains in one process: set zero.stage to 1, 2 or 3, "
                "or zero.processes and zero.nodes to 1 with no zero.hostfile"
            )
        if self.hostfile and self.nodes > 1:
            raise ValueError("zero.hostfile and zero.nodes both say which machines train: set only one")
        return self
