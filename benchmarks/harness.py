"""Times ours and its peers in turns, after checking that they agree."""

import ctypes
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from o3d_picasso import ops
from o3d_picasso.ops import memory

SECONDS_PER_ROW = 2.0
QUICK = False  # short timings, and no peer that is compiled first
PARENT = """import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss)
sys.exit(status != 0)"""

_reported = set()


class Row(NamedTuple):
    title: str
    ours: Callable
    peers: dict[str, Callable]
    # Of our result and a peer's: raises if they disagree, and may return a remark.
    check: Callable | None  # None for a yardstick, which computes something else


class Result(NamedTuple):
    title: str
    ours: float  # seconds
    peer: str = ""
    theirs: float = 0.0
    disagrees: bool = False


class Process:
    """Work in a process of its own, whose memory counts whole."""

    def __init__(self, command):
        self.command = command

    def __call__(self):
        # Linux counts a parent's memory towards its child's peak, so a small parent comes between.
        done = subprocess.run(
            [sys.executable, "-S", "-c", PARENT, *self.command], capture_output=True
        )
        assert done.returncode == 0, done.stderr.decode()
        self.peak = 1024 * int(done.stdout.split()[-1])


def rolling_floor(side, device):
    index = np.arange(side * side).reshape(side, side)
    x, y = 0.03 * (
        np.indices((side, side)) + np.random.default_rng(0).uniform(0, 0.5, (2, side, side))
    )
    points = np.stack([x, y, np.sin(2 * x) * np.cos(3 * y).round(1) / 3], -1).reshape(-1, 3)
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[:-1, 1:], index[1:, 1:]
    faces = np.stack([a, b, c, b, d, c], -1).reshape(-1, 3)
    return ops.Mesh(torch.tensor(points, device=device).float(), torch.tensor(faces, device=device))


def load_mesh(path, device):
    if path is None:
        return rolling_floor(256, device)
    from o3d_picasso.data import PreparationSettings, prepare
    from o3d_picasso.io import read_scan

    scan = prepare(read_scan(path), PreparationSettings()).scan
    return ops.Mesh(
        torch.tensor(scan.points, device=device), torch.tensor(scan.faces, device=device)
    )


def peak_memory(work):
    """The most bytes that `work` holds at once, beyond those in use before."""
    if isinstance(work, Process):
        return work.peak
    if torch.cuda.is_initialized():
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return torch.cuda.max_memory_allocated() - before

    def status(key):
        return 1024 * int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    memory._pool.clear()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = status("VmRSS")
    work()
    return max(status("VmHWM") - before, 0)


def seconds(work):
    started = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started


def medians(works):
    """Takes turns, so that a machine's slow spell hits all alike. Each turn starts with a warm-up."""
    times = [[] for _ in works]
    started = time.perf_counter()
    fewest, duration = (1, 0.1) if QUICK else (3, SECONDS_PER_ROW)
    while len(times[0]) < 3 * fewest or time.perf_counter() - started < duration:
        for work, record in zip(works, times, strict=True):
            first = seconds(work)
            record += [first] if first > 0.25 else [seconds(work) for _ in range(3)]
        if len(times[0]) >= fewest and time.perf_counter() - started > 5 * duration:
            break
    return [statistics.median(record) for record in times]


def milliseconds(seconds):
    return f"{1e3 * seconds:,.{1 if seconds > 1e-3 else 3}f}"


def print_header():
    print("| Work | Ours, ms | Fastest peer | Peer, ms | Ratio | Peak MB, ours | Peer's |")
    print("|---|--:|---|--:|--:|--:|--:|")


def usable_peers(row, output):
    """Each peer that runs, with its check's remark; and whether any disagrees with our `output`.

    A peer may be missing, or unable to use this device. Ours is timed all the same.
    """
    remarks, disagrees = {}, False
    for name, peer in row.peers.items():
        if QUICK and "torch.compile" in name:
            continue
        try:
            theirs = peer()
        except Exception as error:
            if name not in _reported:
                _reported.add(name)
                print(f"No {name}: {error!r:.200}", file=sys.stderr)
            continue
        try:
            remarks[name] = row.check and row.check(output, theirs)
        except AssertionError as error:
            print(f"{row.title} DISAGREES with {name}: {error}", file=sys.stderr)
            disagrees = True
    return remarks, disagrees


def measure(row):
    """Prints the row, and returns its `Result`."""
    remarks, disagrees = usable_peers(row, row.ours())
    best = next(iter(remarks), "")
    if len(remarks) > 1:
        best = min(remarks, key=lambda name: min(seconds(row.peers[name]) for _ in range(4)))
    works = [row.ours, row.peers[best]] if best else [row.ours]
    ours, *theirs = medians(works)
    peaks = [f"{peak_memory(work) / 1e6:,.0f}" for work in works]
    title = f"{row.title} ({remarks[best]})" if remarks.get(best) else row.title
    versus = [best, milliseconds(theirs[0]), f"{theirs[0] / ours:.2f}×"] if best else [""] * 3
    print("|", " | ".join([title, milliseconds(ours), *versus, *peaks]), "|", flush=True)
    return Result(title, ours, best, *theirs, disagrees=disagrees)


def with_backward(forward, *inputs):
    """Work that returns the output and the inputs' gradients, for one fixed upstream gradient."""
    upstream = []

    def work():
        out = forward(*inputs)
        if not upstream:
            upstream.append(
                torch.randn(out.shape, generator=torch.Generator().manual_seed(0)).to(out)
            )
        return out, *torch.autograd.grad(out, [x for x in inputs if x.requires_grad], upstream)

    return work


def same_tensors(ours, theirs, tolerance=1e-3):
    for a, b in zip(ours, theirs, strict=True):
        torch.testing.assert_close(a, b, rtol=0, atol=tolerance * float(b.detach().abs().max()))
