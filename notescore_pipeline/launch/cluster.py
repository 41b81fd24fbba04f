"""Which machines a ZeRO job runs on, and the command that starts the launcher on each."""

import json
import os
import re
import shlex
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

from notescore_core.config.hardware import Zero
from notescore_core.errors import InputError

HOST_LINE = re.compile(r"(?P<host>\w[\w.-]*)(?:\s+slots=(?P<slots>\d+))?")
LOOPBACK = re.compile(r"localhost|127(\.\d+){3}")
# What a rank on another machine takes over from this one's environment.
FORWARDED = ("NCCL_", "GLOO_", "HF_HOME", "HF_HUB_", "OMP_NUM_THREADS", "PYTHONPATH", "PYTORCH_")


@dataclass(frozen=True)
class Cluster:
    """What every node's launcher has to know. Paths are the same on all nodes."""

    job_file: str
    folder: str  # the working directory, which relative paths start from
    address: str  # node 0's, where the ranks meet
    port: int  # 0: any that is free
    nodes: int
    processes: int

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str | bytes) -> "Cluster":
        return cls(**json.loads(text))


def cluster_for(zero: Zero, job_file: Path) -> tuple[Cluster, list[str]]:
    """The cluster, and the hosts whose launchers we start ourselves: this machine first."""
    hosts = read_hostfile(zero.hostfile, zero.processes) if zero.hostfile else ["127.0.0.1"]
    address, port = scheduler_rendezvous() if zero.nodes > 1 else (hosts[0], 0)
    nodes = max(zero.nodes, len(hosts))
    return Cluster(str(job_file.resolve()), str(Path.cwd()), address, port, nodes, zero.processes), hosts


def read_hostfile(path: Path, processes: int) -> list[str]:
    """DeepSpeed's format: a host on each line, with an optional `slots=N`."""
    try:
        lines = path.read_text(encoding="utf-8").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"Can't read zero.hostfile {path}: {error}") from error
    hosts = []
    for number, line in enumerate(lines, 1):
        if not (entry := line.partition("#")[0].strip()):
            continue
        if not (match := HOST_LINE.fullmatch(entry)):
            raise InputError(f"{path}, line {number}: {entry!r} should be a host name, as in 'gpu-1 slots=8'.")
        if match["slots"] and int(match["slots"]) < processes:
            raise InputError(f"{path}, line {number}: {entry!r} has fewer slots than zero.processes={processes}.")
        hosts.append(match["host"])
    if not hosts:
        raise InputError(f"{path} names no host. List one on each line, this machine first.")
    if LOOPBACK.fullmatch(hosts[0]) and not all(map(LOOPBACK.fullmatch, hosts)):
        raise InputError(f"{path} starts with {hosts[0]}. Give this machine's name as the other hosts know it.")
    return hosts


def scheduler_rendezvous() -> tuple[str, int]:
    address, port = os.environ.get("MASTER_ADDR"), os.environ.get("MASTER_PORT", "")
    if not address or not port.isdecimal() or not 0 < int(port) < 65536:
        raise InputError("With zero.nodes above 1, set MASTER_ADDR and MASTER_PORT to the first node's on every node.")
    return address, int(port)


def node_command(cluster: Cluster, node: int, host: str = "localhost") -> list[str]:
    command = [sys.executable, "-m", "notescore_pipeline.node", cluster.to_json(), str(node)]
    if node == 0 or LOOPBACK.fullmatch(host):
        return command
    variables = [f"{name}={value}" for name, value in os.environ.items() if name.startswith(FORWARDED)]
    return [
        "ssh",
        "-o",
        "BatchMode=yes",
        "-o",
        "ServerAliveInterval=15",
        host,
        shlex.join(["env", *variables, *command]),
    ]
