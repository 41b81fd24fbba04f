"""Every setting of a run, as one validated value."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from notescore_core.config.hardware import Device, Zero
from notescore_core.config.settings import Mlm, Pseudo, Train


class Refresh(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    cron: str = "0 2 * * *"  # when the schedule looks for new notes
    timezone: str = "UTC"


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str = "custom"
    encoder: str = Field("sentence-transformers/all-MiniLM-L6-v2", min_length=1)  # a hub name or a folder
    head: Literal["checklist", "pair"] = "checklist"
    folds: int = Field(3, ge=2, le=20)
    seed: int = Field(0, ge=0, lt=2**31)
    max_tokens: int = Field(512, ge=32)  # the window; longer notes are read in several
    threshold: float | None = Field(None, gt=0, lt=1)  # None: fitted out of fold
    ablation: bool = False  # also train fold models without MLM, so that the report shows what MLM adds
    control: bool = True  # the report compares a stage with as much training on marks alone, made if need be
    release_from: Literal["fold", "encoder"] = "fold"  # the release continues fold 0's model, or starts afresh
    train: Train = Train()
    mlm: Mlm = Mlm()
    pseudo: Pseudo = Pseudo()
    zero: Zero = Zero()
    device: Device = Device()
    refresh: Refresh = Refresh()
