"""Times two pieces of work in turns: ours and a peer's, or ours before and after one change."""

import ctypes
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from o3d_picasso import ops
from o3d_picasso.ops import memory

SECONDS_PER_ROW = 1.0
LONG = 0.5  # seconds: such work needs no warm-up of its own in each turn
QUICK = False  # short timings, and no peer that is compiled first
PARENT = """import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss)
sys.exit(status != 0)"""

BOTH_WAYS = "forward and backward"

_reported = set()


class Row(NamedTuple):
    """One computation, as we do it and as each peer does."""

    title: str
    ours: Callable
    peers: dict[str, Callable]
    check: Callable  # of our result and a peer's: raises if they disagree, and may return a note
    note: str = ""  # what qualifies the figures


class Change(NamedTuple):
    """Our own work, before and after one thing changes."""

    title: str
    change: str  # as in "1 → 2 threads"
    before: Callable
    after: Callable
    note: str = ""
    around: tuple[Callable[[], AbstractContextManager], ...] = (nullcontext, nullcontext)  # untimed
    once: bool = False  # too long to repeat


class Result(NamedTuple):
    title: str
    other: str  # the fastest peer, or the change
    seconds: list[float]  # ours, then the other's if there is one
    peaks: list[int]  # bytes, likewise
    note: str = ""
    disagrees: bool = False

    @property
    def ratio(self):
        return self.seconds[1] / self.seconds[0]


class Process:
    """Work in a process of its own, whose memory counts whole."""

    def __init__(self, *arguments):
        self.command = [sys.executable, *map(str, arguments)]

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


class Scene:
    """What is timed: a room in metres, from a file or else generated. Each form is made on first use."""

    def __init__(self, path, device):
        self.path, self.device = path, torch.device(device)

    @cached_property
    def scan(self):
        from o3d_picasso import Scan, generate_room, read_scan

        scan = read_scan(self.path) if self.path else generate_room(3)
        return Scan(scan.points, scan.faces, scan.colors)

    @cached_property
    def mesh(self):
        """Welded, for the operators. Without a file it needs none of the package's readers."""
        if not self.path:
            return rolling_floor(256, self.device)
        from o3d_picasso.data import PreparationSettings, prepare

        scan = prepare(self.scan, PreparationSettings()).scan
        return ops.Mesh(*(torch.tensor(a, device=self.device) for a in (scan.points, scan.faces)))


@contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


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


def medians(works, around=(nullcontext, nullcontext)):
    """Takes turns, so that a machine's slow spell hits all alike. A short turn starts with a warm-up."""
    times, turns, started = [[] for _ in works], 0, time.perf_counter()
    fewest, duration = (1, 0.1) if QUICK else (3, SECONDS_PER_ROW)
    while turns < fewest or time.perf_counter() - started < duration:
        for work, setting, record in zip(works, around, times, strict=False):
            with setting():
                first = seconds(work)
                record += [first] if first > LONG else [seconds(work) for _ in range(2)]
        turns += 1
    return [statistics.median(record) for record in times]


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
            remarks[name] = row.check(output, theirs)
        except AssertionError as error:
            print(f"{row.title} DISAGREES with {name}: {error}", file=sys.stderr)
            disagrees = True
    return remarks, disagrees


def measure(row):
    """The `Result` of a `Row` or a `Change`."""
    if isinstance(row, Change):
        works = [row.before, row.after]
        times = [*map(seconds, works)] if row.once else medians(works, row.around)
        return Result(row.title, row.change, times, [*map(peak_memory, works)], row.note)
    remarks, disagrees = usable_peers(row, row.ours())
    best = next(iter(remarks), "")
    if len(remarks) > 1:
        best = min(remarks, key=lambda name: min(seconds(row.peers[name]) for _ in range(3)))
    works = [row.ours, row.peers[best]] if best else [row.ours]
    note = "; ".join(filter(None, [row.note, remarks.get(best)]))
    return Result(row.title, best, medians(works), [*map(peak_memory, works)], note, disagrees)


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
