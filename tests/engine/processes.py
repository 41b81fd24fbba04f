"""Watching the processes that a test has started."""

import socket
import time

import psutil


def wait_until(condition, seconds=600, pause=0.1):
    """Returns what `condition` returned. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(pause)
    return result


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def assert_gone(processes):
    processes = list(processes)
    assert processes
    wait_until(lambda: not any(map(is_alive, processes)), seconds=60)


def ranks_among(processes):
    return {
        process.environ()["RANK"]: process
        for process in filter(is_alive, processes)
        if "notescore_pipeline.launch.rank" in process.cmdline()
    }


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
