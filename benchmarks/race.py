"""Accuracy against training time: ours and Open3D-ML's networks, from scratch on one labelled folder.

Time is this process's CPU time on one core, from the files to the trained weights. Each point is a
run of its own, whose schedule ends with its budget.
"""

import io
import os
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import partial
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from benchmarks.harness import threads
from o3d_picasso import build_run, generate_room, read_config, write_scan
from o3d_picasso.data.datasets import open_dataset
from o3d_picasso.metrics import ConfusionMatrix

OURS, PEERS = "PicassoNet", ("RandLANet", "KPFCNN", "SparseConvUnet")
SPRINT = 120  # seconds, up to which ours is made as small as the peers are
SMALL = {
    "model.widths": "32,48,96,128",
    "model.decoder_widths": "32,64,96",
    "model.strides": "4,4,3",
    "model.radii": "0.35,0.75,1.5",
    "model.stem_width": 16,
    "model.max_neighbours": 20,
    "model.prepare.voxel_size": 0.09,
    "model.prepare.max_edge": 0.18,
    "model.augment.max_vertices": 4000,
    "pipeline.learning_rate": 0.012,
}


class Lap(NamedTuple):
    racer: str
    budget: float
    seconds: float
    epochs: float
    weights: int
    miou: float


def write_rooms(folder, train=24, test=8):
    """A small labelled folder, for those who have none."""
    for seed in range(train + test):
        room = generate_room(seed, 0.08)
        write_scan(folder / ("train" if seed < train else "test") / f"{seed}.ply", room)
    (folder / "classes.txt").write_text("\n".join(room.class_names))
    return folder


@contextmanager
def one_core():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        with threads(1):
            yield
    finally:
        os.sched_setaffinity(0, cores)


def cpu_seconds(work, *arguments):
    started = time.process_time()
    return work(*arguments), time.process_time() - started


def score(predict, dataset, unscored):
    """mIoU over the pooled test vertices, but for those of the `unscored` classes."""
    matrix = ConfusionMatrix(len(dataset.class_names))
    skipped = [dataset.class_names.index(name) for name in unscored]
    for scan in map(dataset.checked, dataset.split("test")):
        truth = scan.vertex_labels()
        matrix.add(np.where(np.isin(truth, skipped), -1, truth), predict(scan))
    return 100 * matrix.summary()["miou"]


def trained(folder, epochs, changes):
    """What `o3d-picasso train -c picassonet_quick` makes, from an empty cache and in one process."""
    with (
        TemporaryDirectory() as logs,
        redirect_stdout(io.StringIO()),
        redirect_stderr(io.StringIO()),
    ):
        flags = {"dataset_path": folder, "main_log_dir": logs, "device": "cpu"}
        options = [f"--pipeline.{key}={epochs}" for key in ("max_epoch", "val_every")]
        options += ["--pipeline.num_workers=0", f"--dataset.cache_dir={logs}/cache"]
        options += ["--model.prepare.upright=false"]  # the peers take scans as they stand, too
        options += [f"--{key}={value}" for key, value in changes.items()]
        run = build_run(read_config("picassonet_quick", flags, options))
        run.train()
        return run.model.segmenter


def ours(dataset, budgets):
    for is_short, group in groupby(budgets, lambda budget: budget <= SPRINT):
        yield from fitted(dataset, group, partial(trained, changes=SMALL if is_short else {}))


def fitted(dataset, budgets, train):
    """Two short runs tell how many whole epochs fit a budget. Each later run refines that."""
    # This compiles the kernels, which happens once for an installation.
    with TemporaryDirectory() as name:
        for number, path in enumerate(dataset.split("train")[:4]):
            write_scan(Path(name, f"train/{number}.ply"), dataset.checked(path))
        Path(name, "classes.txt").write_text("\n".join(dataset.class_names))
        train(name, 1)
    runs = {epochs: cpu_seconds(train, dataset.root, epochs) for epochs in (1, 3)}
    for budget in budgets:
        first, most = runs[1][1], max(runs)
        per_epoch = max((runs[most][1] - first) / (most - 1), first / 20)
        epochs = 1 + max(int((budget - first) / per_epoch), 0)
        if epochs not in runs:
            runs[epochs] = cpu_seconds(train, dataset.root, epochs)
        segmenter, seconds = runs[epochs]
        yield seconds, epochs, segmenter.network, lambda scan, s=segmenter: s.predict(scan).labels


def theirs(name, dataset, budgets):
    from benchmarks import peers

    peer = getattr(peers, name)(dataset)
    preparing = cpu_seconds(peer.prepare)[1]
    for budget in budgets:
        seconds, epochs = peer.train(budget - preparing)
        yield preparing + seconds, epochs, peer.model, peer.predict


def run(racer, folder, budgets, unscored=()):
    """Yields a `Lap` for each budget."""
    dataset = open_dataset({"name": "ScanFolder", "dataset_path": folder})
    if unknown := {racer, *unscored} - {OURS, *PEERS, *dataset.class_names}:
        raise SystemExit(f"there is no racer or class {unknown.pop()}")
    with one_core():
        runs = ours(dataset, budgets) if racer == OURS else theirs(racer, dataset, budgets)
        for budget, (seconds, epochs, network, predict) in zip(budgets, runs, strict=True):
            weights = sum(each.numel() for each in network.parameters() if each.requires_grad)
            yield Lap(racer, budget, seconds, epochs, weights, score(predict, dataset, unscored))


def verdict(laps):
    """When ours first has the best score of any peer. Nothing is interpolated."""
    own, others = ([lap for lap in laps if (lap.racer == OURS) == side] for side in (True, False))
    if not (own and others):
        return ""
    best = max(others, key=lambda lap: lap.miou)
    goal = f"The best peer is {best.racer}, with {best.miou:.1f} in {best.seconds:.0f} s."
    if not (ahead := [lap for lap in own if lap.miou >= best.miou]):
        return f"{goal} No run of {OURS} reaches that."
    first = min(ahead, key=lambda lap: lap.seconds)
    return (
        f"{goal} The shortest run of {OURS} that reaches it has {first.miou:.1f} in"
        f" {first.seconds:.0f} s, which is {first.seconds / best.seconds:.2f} of that time."
    )
