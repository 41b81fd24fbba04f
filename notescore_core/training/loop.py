"""The one training loop: every objective on every engine."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from notescore_core.config.settings import Fit
from notescore_core.errors import TrainingError
from notescore_core.files import replacing
from notescore_core.training.batching import cut_steps, deal_passes
from notescore_core.training.checkpoints import Checkpoints, Position
from notescore_core.training.engines import Engine, engine_for
from notescore_core.training.failures import explaining_full_disk, explaining_no_memory
from notescore_core.training.job import Job, Report, Step
from notescore_core.training.objectives import Objective, objective_for
from notescore_core.training.optimizer import Pace

GPU_STEPS_PER_SYNC = 10  # reading a loss makes the CPU wait for the GPU
RECENCY = 5  # step n counts for this many nths of the average, which so rests on the last third of training
AVERAGED_END = 0.6  # of the peak rate: the average does the settling that a falling rate otherwise would


@dataclass(frozen=True)
class Batch:
    """One optimizer step's rows, over all ranks."""

    rows: list[Any]
    position: Position  # once the step is taken
    done: float
    pace: Pace


def train(job: Job, report: Report) -> None:
    """Writes `job.out`, going on from the last checkpoint if there is one. Only rank 0 reports."""
    if job.out.exists():
        return
    with explaining_no_memory(job), explaining_full_disk(job.scratch):
        torch.manual_seed(job.seed)
        objective = objective_for(job.phase, job.start, job.max_tokens)
        engine = engine_for(job, objective)
        checkpoints = Checkpoints(job.scratch, engine, job.device.checkpoint_seconds)
        steps_per_sync = 1 if engine.device.type == "cpu" else GPU_STEPS_PER_SYNC
        unread: list[tuple[Batch, torch.Tensor]] = []

        for batch in batches(job, objective, checkpoints.restore()):
            unread.append((batch, take_step(job, objective, engine, batch)))
            if batch.position.step % steps_per_sync and batch.done < 1:
                continue
            # The ranks' clocks differ, so whether a checkpoint is due travels with the losses.
            due_here = torch.tensor(float(checkpoints.due()), device=engine.device)
            *losses, due = engine.total(torch.stack([*(loss for _, loss in unread), due_here]))
            for (taken, _), loss in zip(unread, losses, strict=True):
                if not math.isfinite(loss):
                    raise _diverged(job, objective, f"the loss was {loss} at step {taken.position.step}")
                if engine.rank == 0:
                    rate, tokens = objective.learning_rate * taken.pace.rate_factor, sum(_lengths(taken.rows))
                    report(Step(taken.position.step, taken.done, loss, rate, tokens))
            unread.clear()
            if due and batch.done < 1:
                checkpoints.save(batch.position)

        if (model := engine.trained_model()) is not None:
            _save(job, objective, model)
            checkpoints.remove()


def batches(job: Job, objective: Objective, start: Position) -> Iterator[Batch]:
    """The steps that are left after `start`. Every rank computes the same ones."""
    step, fit, epochs = start.step, job.phase.fit, objective.epochs
    for epoch in range(start.epoch, epochs):
        rows = objective.rows(epoch, np.random.default_rng([job.seed, epoch]))
        cuts = cut_steps(_lengths(rows), fit.batch_tokens, largest_first=epoch == 0)
        for index in range(start.steps_into_epoch if epoch == start.epoch else 0, len(cuts)):
            step += 1
            middle, done = ((epoch + (index + part) / len(cuts)) / epochs for part in (0.5, 1))
            position = Position(step, epoch, index + 1)
            yield Batch([rows[row] for row in cuts[index]], position, done, pace(fit, step, middle, done == 1))


def take_step(job: Job, objective: Objective, engine: Engine, batch: Batch) -> torch.Tensor:
    """Returns this rank's part of the mean loss, still on the device."""
    # Seeded here, dropout is the same whether or not the job was resumed.
    torch.manual_seed(np.random.SeedSequence([job.seed, batch.position.step, engine.rank]).generate_state(1)[0])
    weight = objective.loss_scale / max(sum(row.count for row in batch.rows), 1)
    loss = torch.zeros((), device=engine.device)
    for share in deal_passes(_lengths(batch.rows), job.device.pass_tokens, engine.ranks)[engine.rank]:
        if share:
            loss += engine.accumulate([batch.rows[row] for row in share], weight)
        else:  # the other ranks wait for this one in every pass, so it runs a row that counts for nothing
            engine.accumulate(batch.rows[:1], 0.0)
    engine.step(batch.pace)
    return loss


def pace(fit: Fit, step: int, done: float, last: bool) -> Pace:
    """The rate rises over the warm-up, then falls along a cosine."""
    end = AVERAGED_END if fit.averages else 0
    falling = end + (1 - end) * (1 + math.cos(math.pi * (done - fit.warmup) / (1 - fit.warmup))) / 2
    return Pace(done / fit.warmup if done < fit.warmup else falling, min(1, RECENCY / step), last)


def _lengths(rows: Sequence[Any]) -> list[int]:
    return [len(row.ids) for row in rows]


def _save(job: Job, objective: Objective, model: Any) -> None:
    if not all(parameter.isfinite().all() for parameter in model.parameters()):
        raise _diverged(job, objective, "the last step left weights that are not finite")
    with replacing(job.out) as folder:
        folder.mkdir()
        model.save(folder)


def _diverged(job: Job, objective: Objective, cause: str) -> TrainingError:
    key = "mlm" if job.phase.head == "mlm" else "train"
    return TrainingError(
        f"Training ({job.phase.name}) diverged: {cause}. Lower {key}.learning_rate (now "
        f"{objective.learning_rate:g}), or raise {key}.warmup."
    )
