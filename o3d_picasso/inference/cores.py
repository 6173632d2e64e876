"""Keeps prediction off the cores that other programs are using.

Threads wait for each other after every operator, so one that shares its core stalls them all.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch

PAUSES = (0, 0.002, 0.004)  # seconds before each look, since much work lasts only a moment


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
    threads, idle = torch.get_num_threads(), 1
    for pause in PAUSES:
        time.sleep(pause)
        if (idle := max(idle, (os.cpu_count() or 1) - busy_cores())) >= threads:
            yield
            return
    torch.set_num_threads(idle)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
