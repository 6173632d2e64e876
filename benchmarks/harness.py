"""Times ours and its peers in turns, after checking that they agree."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from o3d_picasso import ops

SECONDS_PER_ROW = 2.0


class Row(NamedTuple):
    title: str
    ours: Callable
    peers: dict[str, Callable]
    # Of our result and a peer's: raises if they disagree, and may return a remark.
    check: Callable | None  # None for a yardstick, which computes something else


def load_mesh(path, device):
    if path is None:
        side = 256
        index = np.arange(side * side).reshape(side, side)
        x, y = 0.03 * (
            np.indices((side, side)) + np.random.default_rng(0).uniform(0, 0.5, (2, side, side))
        )
        points = np.stack([x, y, np.sin(2 * x) * np.cos(3 * y).round(1) / 3], -1).reshape(-1, 3)
        a, b, c, d = index[:-1, :-1], index[1:, :-1], index[:-1, 1:], index[1:, 1:]
        faces = np.stack([a, b, c, b, d, c], -1).reshape(-1, 3)
    else:
        from o3d_picasso.io import read_scan
        from o3d_picasso.transforms import Preparation, prepare

        scan = prepare(read_scan(path), Preparation()).scan
        points, faces = scan.points, scan.faces
    return ops.Mesh(
        torch.tensor(points, dtype=torch.float32, device=device), torch.tensor(faces, device=device)
    )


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
    while len(times[0]) < 9 or time.perf_counter() - started < SECONDS_PER_ROW:
        for work, record in zip(works, times, strict=True):
            first = seconds(work)
            record += [first] if first > 0.25 else [seconds(work) for _ in range(3)]
        if len(times[0]) >= 3 and time.perf_counter() - started > 10 * SECONDS_PER_ROW:
            break
    return [statistics.median(record) for record in times]


def print_header():
    print("| Work | Ours, ms | Fastest peer | Peer, ms | Ratio |\n|---|--:|---|--:|--:|")


def print_row(row):
    result = row.ours()
    remarks = {name: row.check and row.check(result, peer()) for name, peer in row.peers.items()}
    best = next(iter(row.peers))
    if len(row.peers) > 1:
        best = min(row.peers, key=lambda name: min(seconds(row.peers[name]) for _ in range(4)))
    ours, theirs = medians([row.ours, row.peers[best]])
    title = f"{row.title} ({remarks[best]})" if remarks[best] else row.title
    print(
        f"| {title} | {1e3 * ours:.2f} | {best} | {1e3 * theirs:.2f} | {theirs / ours:.1f}× |",
        flush=True,
    )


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


def same_tensors(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        torch.testing.assert_close(a, b, rtol=0, atol=1e-3 * float(b.detach().abs().max()))
