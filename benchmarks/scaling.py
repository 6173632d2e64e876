"""`load(starter).predict(scan)`, preparation included, as the scan or the machine changes."""

import subprocess
import sys
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.harness import Change, threads
from o3d_picasso import load
from o3d_picasso.data.collate import join
from o3d_picasso.data.frames import extent
from o3d_picasso.data.pose import find_pose
from o3d_picasso.inference import segmenter

MODELS = ("PicassoNet", "SSTNet")
SPIN = "print(flush=True)\nwhile True: pass"


def floor_of(scan, copies):
    """Copies of a room, side by side."""
    pitch, across = extent(scan) * [1, 1, 0], int(np.ceil(np.sqrt(copies)))
    shifts = [pitch * [*divmod(number, across), 0] for number in range(copies)]
    return join([replace(scan, points=(scan.points + shift).astype("f4")) for shift in shifts])


def shuffled(scan):
    rng = np.random.default_rng(0)
    order = rng.permutation(len(scan.points))
    return scan.take(order, order.argsort()).with_faces(rng.permutation(len(scan.triangles)))


@contextmanager
def busy(programs):
    others = [
        subprocess.Popen([sys.executable, "-S", "-c", SPIN], stdout=subprocess.PIPE)
        for _ in range(programs)
    ]
    try:
        for other in others:
            other.stdout.readline()
        yield
    finally:
        for other in others:
            other.kill()
            other.communicate()


def rows(scene):
    scan, cores = scene.scan, torch.get_num_threads()
    large, mixed, pose = floor_of(scan, 10), shuffled(scan), find_pose(scan)
    known = partial(patch.object, segmenter, "find_pose", lambda _: pose)
    for name in MODELS:
        model, title = load(name, scene.device), f"{name}'s `predict(scan)`"
        work = partial(model.predict, scan)
        work()
        sizes = f"{len(scan.points):,} → {len(large.points):,} vertices"
        yield Change(title, sizes, work, partial(model.predict, large), "ten copies side by side")
        yield Change(title, "file's order → shuffled", work, partial(model.predict, mixed))
        yield Change(title, "pose known → stood up", work, work, around=(known, nullcontext))
        if scene.device.type == "cpu" and cores > 1:
            alone = partial(threads, 1)
            yield Change(title, f"{cores} threads → 1", work, work, around=(nullcontext, alone))
            for programs in cores // 2, cores:
                change = f"1 thread → {cores}, with {programs} of {cores} cores busy"
                note = "other programs spin only in the second timing"
                yield Change(title, change, work, work, note, (alone, partial(busy, programs)))
