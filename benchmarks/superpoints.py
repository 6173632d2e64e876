"""Superpoints, against a yardstick, and their tree, on scores as wide as ScanNet's."""

from functools import cache, partial
from importlib import import_module

import numpy as np
import torch

from benchmarks.harness import Row
from o3d_picasso import ops

SCORES = 23


def rows(mesh):
    @cache
    def original():
        o3d = import_module("open3d")
        points, faces = mesh.vertices.cpu().numpy(), mesh.faces.cpu().numpy()
        return o3d.geometry.TriangleMesh(
            o3d.utility.Vector3dVector(points), o3d.utility.Vector3iVector(faces)
        )

    def linkage(scores):
        return import_module("fastcluster").linkage(scores, "average")

    yardstick = {
        "Open3D's decimation": lambda: original().simplify_quadric_decimation(len(mesh.faces) // 4)
    }
    yield Row("Superpoints", partial(ops.superpoints, mesh.vertices, mesh.faces), yardstick, None)

    def same_heights(ours, theirs):
        np.testing.assert_allclose(ours[:, 2].cpu(), theirs[:, 2], atol=1e-9)

    rng = np.random.default_rng(0)
    for count in 1000, 3000, 10_000:
        noise = rng.standard_normal((count, SCORES))
        objects = rng.standard_normal((count // 20, SCORES))[rng.integers(count // 20, size=count)]
        for name, scores in (
            ("clustered", objects + 0.1 * noise),
            ("random", noise),
            ("equal", 0 * noise),
        ):
            ours = partial(ops.superpoint_tree, torch.tensor(scores, device=mesh.faces.device))
            peer = {"fastcluster": partial(linkage, scores)}
            yield Row(f"Tree, {count:,} {name} scores", ours, peer, same_heights)
