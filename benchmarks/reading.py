"""Reading a room as S3DIS ships it: a text file for each object."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import Row
from o3d_picasso.data.datasets.s3dis import S3DISMesh
from o3d_picasso.rooms import generate_room


def rows(_):
    room, rng = generate_room(3, 0.08), np.random.default_rng(0)
    faces = rng.choice(room.faces, 1_000_000)
    points = np.einsum("nc,ncd->nd", rng.dirichlet([1] * 3, len(faces)), room.points[faces])
    table, objects = np.c_[points, 255 * room.colors[faces[:, 0]]], room.instances[faces[:, 0]]
    with TemporaryDirectory() as folder:
        annotations = Path(folder, "Area_1/office_1/Annotations")
        annotations.mkdir(parents=True)
        for number, key in enumerate(np.unique(objects)):
            path = annotations / f"wall_{number}.txt"
            np.savetxt(path, table[objects == key], "%.3f %.3f %.3f %d %d %d")

        def loadtxt():
            return np.concatenate([np.loadtxt(path) for path in sorted(annotations.iterdir())])

        dataset = S3DISMesh(dataset_path=folder)
        yield Row(
            "Reading a raw S3DIS room of 1,000,000 points",
            lambda: dataset.read(annotations),
            {"numpy.loadtxt": loadtxt},
            lambda scan, table: np.testing.assert_allclose(scan.points, table[:, :3], atol=1e-5),
            "a generated room",
        )
