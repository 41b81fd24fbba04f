import shlex
from pathlib import Path

import pytest
from pydantic import ValidationError

from notescore_core.config.hardware import Zero
from notescore_core.errors import InputError
from notescore_pipeline.launch.cluster import Cluster, cluster_for, node_command


def cluster_from(folder, lines):
    (folder / "hosts").write_text(lines, encoding="utf-8")
    return cluster_for(Zero(stage=2, processes=2, hostfile=folder / "hosts"), folder / "it's a $job")


def test_other_hosts_get_the_same_command_through_ssh(tmp_path, monkeypatch):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "eth0")
    monkeypatch.setenv("HF_TOKEN", "secret")
    cluster, hosts = cluster_from(tmp_path, "# the rack\ngpu-1 slots=8\n\ngpu-2  # no slots\n")

    *ssh, remote = node_command(cluster, 1, hosts[1])

    assert (hosts, cluster.address, cluster.nodes) == (["gpu-1", "gpu-2"], "gpu-1", 2)
    assert (ssh[0], ssh[-1]) == ("ssh", "gpu-2")
    assert shlex.split(remote)[-5:] == node_command(cluster, 1)
    assert Cluster.from_json(shlex.split(remote)[-2]) == cluster
    assert "NCCL_SOCKET_IFNAME=eth0" in remote and "secret" not in remote


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("", "names no host"),
        ("gpu-1\n-v\n", "line 2"),
        ("gpu-1 slots=1\n", "fewer slots"),
        ("localhost\ngpu-2\n", "as the other hosts know it"),
    ],
)
def test_a_bad_hostfile_is_refused(tmp_path, lines, message):
    with pytest.raises(InputError, match=message):
        cluster_from(tmp_path, lines)


def test_scheduled_nodes_need_a_rendezvous(monkeypatch):
    monkeypatch.delenv("MASTER_ADDR", raising=False)

    with pytest.raises(InputError, match="MASTER_ADDR"):
        cluster_for(Zero(stage=2, nodes=2), Path("job"))


def test_several_processes_need_a_stage():
    with pytest.raises(ValidationError, match=r"set zero\.stage"):
        Zero(processes=2)
