"""Keeps prediction off the cores that other programs are using.

Threads wait for each other after every operator, so one that shares its core stalls them all.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch


def busy_cores() -> int:
    """How many threads of other processes are running or waiting to. Only Linux tells."""
    with suppress(OSError):  # also if one of our threads ends meanwhile
        running = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0])
        own = (path.read_bytes() for path in Path("/proc/self/task").glob("*/stat"))
        return running - sum(stat.rpartition(b") ")[2].startswith(b"R") for stat in own)
    return 0


@contextmanager
def on_idle_cores() -> Iterator[None]:
    """Lowers PyTorch's thread count to the number of idle cores, for the time being."""
    threads, idle = torch.get_num_threads(), max((os.cpu_count() or 1) - busy_cores(), 1)
    if idle >= threads:
        yield
        return
    torch.set_num_threads(idle)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
