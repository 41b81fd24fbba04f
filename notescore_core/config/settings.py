"""The parts of a recipe that decide what a model learns. docs/recipes.md describes each key."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Fit(Settings):
    """How long and how fast one phase trains."""

    epochs: int | None = Field(None, ge=1)  # None: chosen from the amount of data
    token_budget: int | None = Field(None, ge=1)  # ends a phase before its epochs do
    batch_tokens: int = Field(512, ge=1)  # per optimizer step, over all processes
    learning_rate: float | None = Field(None, gt=0)  # the top layer's; None: chosen from the encoder's size
    head_learning_rate: float | None = Field(None, gt=0)  # None: a multiple of the encoder's
    bottom_rate: float = Field(0.25, gt=0, le=1)  # the embeddings' rate over the top layer's; the rest lie between
    warmup: float = Field(0.07, ge=0, lt=1)
    clip: float = Field(1.0, gt=0)
    weight_decay: float = Field(0.01, ge=0)
    dropout: bool = False
    train_embeddings: bool = False

    @property
    def averages(self) -> bool:
        return False


class Mlm(Fit):
    epochs: int = Field(0, ge=0)  # 0 is off
    batch_tokens: int = Field(2048, ge=1)
    learning_rate: float | None = Field(5e-5, gt=0)
    mask: float = Field(0.15, gt=0, lt=1)


class Train(Fit):
    start_from_wording: bool = True  # a new checklist output starts as the embedding of its item's wording
    average: bool = True  # the model is a running average of the weights, not the last ones
    positive_weight: float = Field(2.0, gt=0)
    balance: bool = True  # repeat the notes of a case or item that has few marks
    absent_pairs: PositiveInt | Literal["all"] = 4  # pair head: absent items drawn per note and epoch
    splice: float = Field(0.9, ge=0, le=1)  # notes that are joined with others of their case
    skip_empty: float = Field(0.7, ge=0, lt=1)  # sentences without a span that are left out
    swap: float = Field(0.5, ge=0, le=1)  # marked phrases replaced by another phrase
    near_misses: float = Field(0.5, ge=0, le=2)  # made-up tokens added for each of a note's; 0 is off
    mask: float = Field(0.1, ge=0, lt=1)  # tokens hidden, outside spans

    @property
    def averages(self) -> bool:
        return self.average

    @property
    def most_absent(self) -> int | None:
        return None if self.absent_pairs == "all" else self.absent_pairs


class Pseudo(Settings):
    rounds: int = Field(1, ge=0)  # 0 is off
    shard_notes: int = Field(5000, ge=1)
    labelled_per_shard: int | None = Field(None, ge=1)  # only a shard's first notes get pseudo labels
    teacher: Literal["own", "pair"] = "own"
    draft_below: int = Field(10, ge=-1)  # a pair model teaches a case with at most this many marked notes; -1 is off
    second_opinion: bool = True  # the live grader corrects the teacher
    soft: bool = True
    start: Literal["teacher", "encoder"] = "encoder"
    share: float = Field(1.0, gt=0, le=1)  # of the pseudo-labelled notes, drawn once a round
    epochs: int | None = Field(None, ge=1)  # over the pseudo labels; None: see `as_long_as_marks`, else by their amount
    token_budget: int | None = Field(None, ge=1)
    labelled_share: float = Field(0.4, ge=0, lt=1)  # marks mixed in; 0: they follow in a phase of their own

    @property
    def as_long_as_marks(self) -> bool:
        """Whether a student trains as its teacher did but for the pseudo labels, which so get all the credit."""
        return self.start == "encoder" and self.labelled_share > 0 and not (self.epochs or self.token_budget)
