"""The superpoints' tree, on scores as wide as ScanNet's."""

from functools import partial
from importlib import import_module

import numpy as np
import torch

from benchmarks.harness import Row
from o3d_picasso import ops

SCORES = 23


def rows(scene):
    mesh = scene.mesh

    def linkage(scores):
        return import_module("fastcluster").linkage(scores, "average")

    def same_heights(ours, theirs):
        np.testing.assert_allclose(ours[:, 2].cpu(), theirs[:, 2], atol=1e-9)

    rng = np.random.default_rng(0)
    for count, kind in (1000, "clustered"), (10_000, "clustered"), (10_000, "random"):
        scores = rng.standard_normal((count, SCORES))
        if kind == "clustered":
            scores = scores[rng.integers(count // 20, size=count)] + 0.1 * scores[::-1]
        ours = partial(ops.superpoint_tree, torch.tensor(scores, device=mesh.faces.device))
        peer = {"fastcluster": partial(linkage, scores)}
        yield Row(f"Tree of {count:,} superpoints", ours, peer, same_heights, f"{kind} scores")
