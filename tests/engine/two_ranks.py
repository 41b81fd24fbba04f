"""One of two ranks that train a list of jobs, so that DeepSpeed is imported once for all of them."""

import os
import pickle
import sys
from pathlib import Path
from unittest.mock import patch

import torch

from notescore_core.training import loop
from notescore_pipeline.launch.lifeline import die_with_parent
from notescore_pipeline.launch.start_up import collect_less
from tests.engine.jobs import Interrupted


def interrupt(job, last_step):
    """Stops both ranks, which a report on rank 0 could not."""
    take_step = loop.take_step

    def stopping(job, objective, engine, batch):
        if batch.position.step > last_step:
            raise Interrupted
        return take_step(job, objective, engine, batch)

    try:
        with patch.object(loop, "take_step", stopping):
            loop.train(job, lambda step: None)
    except Interrupted:
        return


if __name__ == "__main__":
    die_with_parent()
    collect_less()
    folder, rank = Path(sys.argv[1]), int(os.environ["RANK"])
    torch.distributed.init_process_group("gloo", init_method=(folder / "store").as_uri(), rank=rank, world_size=2)
    reports = {}
    for name, (job, interrupt_after) in pickle.loads((folder / "jobs").read_bytes()).items():
        if interrupt_after:
            interrupt(job, interrupt_after)
        loop.train(job, reports.setdefault(name, []).append)
    (folder / f"reports-{rank}").write_bytes(pickle.dumps(reports))
    torch.distributed.destroy_process_group()
