"""One machine's launcher: torchrun, around a rendezvous that listens on one address only.

`python -m notescore_pipeline.node` with no arguments is for machines that Slurm or Kubernetes has started: it
joins each job that the node at MASTER_ADDR and MASTER_PORT launches, until the scheduler ends it.
"""

import os
import socket
import sys
import time
from contextlib import nullcontext, suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from notescore_core.errors import InputError, NotescoreError
from notescore_core.training.gpus import claim_gpus, claimed_environment, gpu_count
from notescore_pipeline.cluster import LOOPBACK, Plan, node_command, scheduler_rendezvous
from notescore_pipeline.lifeline import child, die_with_parent
from notescore_pipeline.rank import announce, announcing_errors
from notescore_pipeline.start_up import collect_less, share_cores


def launch_ranks(plan: Plan, node: int) -> None:
    from torch.distributed import run as torchrun
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    os.chdir(plan.folder)
    if node == 0:
        rendezvous = open_rendezvous(plan)
        plan = replace(plan, port=rendezvous.port)
        rendezvous.set("notescore/plan", plan.to_json())
        announce("port", plan.port)
    if LOOPBACK.fullmatch(plan.address):
        os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    share_cores(plan.processes)
    os.environ["DS_ACCELERATOR"] = "cuda" if gpu_count() else "cpu"
    with claim_gpus(plan.processes) if node else nullcontext():  # node 0 has the claim of the step that started it
        os.environ.update(claimed_environment())
        arguments = [
            f"--nnodes={plan.nodes}",
            f"--node-rank={node}",
            f"--nproc-per-node={plan.processes}",
            f"--master-addr={plan.address}",
            f"--master-port={plan.port}",
            f"--log-dir={Path(plan.job_file).parent / 'launcher'}",
            *("--module", "notescore_pipeline.rank", plan.job_file),
        ]
        try:
            torchrun.run(torchrun.parse_args(arguments))
        except ChildFailedError as error:
            # A killed rank takes the others with it: they exit with 1 on losing it, or are sent SIGTERM.
            rank, failure = min(
                error.failures.items(), key=lambda item: (item[1].exitcode in (1, -15), item[1].timestamp)
            )
            announce("died", f"rank {rank} on {socket.gethostname()} ended with status {failure.exitcode}")
            sys.exit(1)


def open_rendezvous(plan: Plan) -> Any:
    """torchrun would listen on every interface. It shares a store that this process already has on its port."""
    from torch.distributed import TCPStore

    try:
        listener = socket.create_server((plan.address, plan.port))
    except OSError as error:
        raise InputError(
            f"Can't listen on {plan.address}:{plan.port} ({error.strerror}). The first host in zero.hostfile, "
            "or MASTER_ADDR, must be the machine that runs notescore, and MASTER_PORT must be free."
        ) from error
    port, listening = listener.getsockname()[1], listener.detach()
    return TCPStore(
        plan.address, port, is_master=True, wait_for_workers=False, multi_tenant=True, master_listen_fd=listening
    )


def follow() -> None:
    from torch.distributed import DistError, TCPStore

    address, port = scheduler_rendezvous()
    while True:
        with suppress(OSError, DistError):  # between jobs, nothing listens there
            socket.create_connection((address, port), timeout=10).close()
            rendezvous = TCPStore(address, port, timeout=timedelta(seconds=10))
            plan, node = Plan.from_json(rendezvous.get("notescore/plan")), rendezvous.add("notescore/joined", 1)
            if node < plan.nodes:
                with child(node_command(plan, node)) as launcher:
                    launcher.wait()
        time.sleep(1)


if __name__ == "__main__":
    if sys.argv[1:]:
        die_with_parent()
        collect_less()
        with announcing_errors():
            launch_ranks(Plan.from_json(sys.argv[1]), int(sys.argv[2]))
    else:
        try:
            follow()
        except NotescoreError as error:
            sys.exit(f"Error: {error}")
