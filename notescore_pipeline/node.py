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

from notescore_core.config.gpus import claim_gpus, claimed_environment, gpu_count
from notescore_core.errors import InputError, NotescoreError
from notescore_pipeline.launch.cluster import LOOPBACK, Cluster, node_command, scheduler_rendezvous
from notescore_pipeline.launch.lifeline import child, die_with_parent
from notescore_pipeline.launch.rank import announce, announcing_errors
from notescore_pipeline.launch.start_up import collect_less, share_cores


def launch_ranks(cluster: Cluster, node: int) -> None:
    from torch.distributed import run as torchrun
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    os.chdir(cluster.folder)
    if node == 0:
        rendezvous = open_rendezvous(cluster)
        cluster = replace(cluster, port=rendezvous.port)
        rendezvous.set("notescore/cluster", cluster.to_json())
        announce("port", cluster.port)
    if LOOPBACK.fullmatch(cluster.address):
        os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    share_cores(cluster.processes)
    os.environ["DS_ACCELERATOR"] = "cuda" if gpu_count() else "cpu"
    with claim_gpus(cluster.processes) if node else nullcontext():  # node 0 has the claim of the step that started it
        os.environ.update(claimed_environment())
        arguments = [
            f"--nnodes={cluster.nodes}",
            f"--node-rank={node}",
            f"--nproc-per-node={cluster.processes}",
            f"--master-addr={cluster.address}",
            f"--master-port={cluster.port}",
            f"--log-dir={Path(cluster.job_file).parent / 'launcher'}",
            *("--module", "notescore_pipeline.launch.rank", cluster.job_file),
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


def open_rendezvous(cluster: Cluster) -> Any:
    """torchrun would listen on every interface. It shares a store that this process already has on its port."""
    from torch.distributed import TCPStore

    try:
        listener = socket.create_server((cluster.address, cluster.port))
    except OSError as error:
        raise InputError(
            f"Can't listen on {cluster.address}:{cluster.port} ({error.strerror}). The first host in zero.hostfile, "
            "or MASTER_ADDR, must be the machine that runs notescore, and MASTER_PORT must be free."
        ) from error
    port, listening = listener.getsockname()[1], listener.detach()
    return TCPStore(
        cluster.address, port, is_master=True, wait_for_workers=False, multi_tenant=True, master_listen_fd=listening
    )


def follow() -> None:
    from torch.distributed import DistError, TCPStore

    address, port = scheduler_rendezvous()
    while True:
        with suppress(OSError, DistError):  # between jobs, nothing listens there
            socket.create_connection((address, port), timeout=10).close()
            rendezvous = TCPStore(address, port, timeout=timedelta(seconds=10))
            cluster, node = (
                Cluster.from_json(rendezvous.get("notescore/cluster")),
                rendezvous.add("notescore/joined", 1),
            )
            if node < cluster.nodes:
                with child(node_command(cluster, node)) as launcher:
                    launcher.wait()
        time.sleep(1)


if __name__ == "__main__":
    if sys.argv[1:]:
        die_with_parent()
        collect_less()
        with announcing_errors():
            launch_ranks(Cluster.from_json(sys.argv[1]), int(sys.argv[2]))
    else:
        try:
            follow()
        except NotescoreError as error:
            sys.exit(f"Error: {error}")
