"""One rank of a ZeRO job. Rank 0 sends its steps through Dagster Pipes."""

import json
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from notescore_core.errors import InputError, NotescoreError
from notescore_pipeline.launch.lifeline import die_with_parent
from notescore_pipeline.launch.start_up import collect_less

ANNOUNCEMENT = "notescore-announces "


def announce(kind: str, content: Any) -> None:
    """Tells the launching step. Unlike Pipes, standard output works from any rank, over ssh and on a full disk."""
    sys.stdout.write(f"\n{ANNOUNCEMENT}{json.dumps([kind, content])}\n")
    sys.stdout.flush()


@contextmanager
def announcing_errors() -> Iterator[None]:
    try:
        yield
    except NotescoreError as error:
        announce("bad input" if isinstance(error, InputError) else "failed", str(error))
        os._exit(error.exit_status)  # an orderly exit may wait for ranks that are waiting for this one


def train_rank(job_file: Path) -> None:
    import torch
    from dagster_pipes import open_dagster_pipes

    from notescore_core.training.loop import train

    job = pickle.loads(job_file.read_bytes())
    if os.environ["RANK"] == "0":
        pipes = open_dagster_pipes()
        train(job, lambda step: pipes.report_custom_message(asdict(step)))
        pipes.close()
    else:
        train(job, lambda step: None)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    die_with_parent()
    collect_less()
    with announcing_errors():
        train_rank(Path(sys.argv[1]))
