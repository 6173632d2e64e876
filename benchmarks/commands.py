"""What users run: whole processes, on growing inputs, and the data sets' readers and cache."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import Process, Row

MODELS = ("picassonet", "sstnet")


def floor_of(scan, vertices):
    """Copies of a room, side by side."""
    from dataclasses import replace

    from o3d_picasso.data.collate import join
    from o3d_picasso.data.frames import extent

    copies = round(vertices / len(scan.points))
    pitch, across = extent(scan) * [1, 1, 0], int(np.ceil(np.sqrt(copies)))
    shifts = [pitch * [*divmod(number, across), 0] for number in range(copies)]
    floor = join([replace(scan, points=(scan.points + shift).astype("f4")) for shift in shifts])
    return replace(floor, labels=None, face_labels=None, instances=None)


def rows(mesh):
    from o3d_picasso import Scan, write_scan

    scan = Scan(mesh.vertices.cpu().numpy(), mesh.faces.cpu().numpy())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def predict(scan, name, model):
            if not (folder / name).exists():
                write_scan(folder / name, scan())
            command = ["-m", "o3d_picasso.cli", "predict", folder / name, "-o", folder / "out.ply"]
            return Process(
                [sys.executable, *command, "--model", model, "--device", str(mesh.faces.device)]
            )

        baseline = {"import torch": Process([sys.executable, "-c", "import torch"])}
        for model in MODELS:
            yield Row(
                f"predict --model {model}", predict(lambda: scan, "room.ply", model), baseline, None
            )
        yield from datasets(folder)
        for model in MODELS:
            small, large = (
                predict(partial(floor_of, scan, n * 1e6), f"{n}.ply", model) for n in (1, 10)
            )
            yield Row(
                f"predict --model {model}, 1 million vertices", small, {"10 million": large}, None
            )


def datasets(folder):
    from o3d_picasso import build_run, read_config
    from o3d_picasso.data import cache
    from o3d_picasso.data.datasets.s3dis import S3DISMesh
    from o3d_picasso.rooms import generate_room
    from o3d_picasso.training.splits import PreparedSplit

    room, rng = generate_room(3, 0.02), np.random.default_rng(0)
    faces = rng.choice(room.faces, 1_000_000)
    points = np.einsum("nc,ncd->nd", rng.dirichlet([1] * 3, len(faces)), room.points[faces])
    table, objects = (
        np.c_[points, 255 * room.colors[faces[:, 0]]],
        (12 * room.instances + room.labels)[faces[:, 0]],
    )
    annotations = folder / "s3dis/Area_1/office_1/Annotations"
    annotations.mkdir(parents=True)
    for number, key in enumerate(np.unique(objects)):
        np.savetxt(
            annotations / f"wall_{number}.txt", table[objects == key], "%.3f %.3f %.3f %d %d %d"
        )

    def loadtxt():
        return np.concatenate([np.loadtxt(path) for path in sorted(annotations.iterdir())])

    def same_points(scan, table):
        np.testing.assert_allclose(scan.points, table[:, :3], atol=1e-5)

    read = partial(S3DISMesh(dataset_path=folder / "s3dis").read, annotations)
    yield Row(
        "Reading a raw S3DIS room of 1,000,000 points",
        read,
        {"numpy.loadtxt": loadtxt},
        same_points,
    )
    for model in MODELS:
        flags = {"dataset_path": folder / "s3dis", "main_log_dir": str(folder)}
        run = build_run(
            read_config(f"{model}_s3dis", flags, [f"--dataset.cache_dir={folder}/cache"])
        )
        split = PreparedSplit(run.dataset, [annotations], run.model.model().preparer())
        split.fill("Preparing", parallel=False)
        peers = {"reading and preparing": lambda split=split: split.preparer(read())}
        yield Row(
            f"Loading that room from the cache, for {model}",
            partial(cache.load, split.entries[0]),
            peers,
            None,
        )
