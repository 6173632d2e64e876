"""Steadies a network's answers, which decimation and voxels make vary with the least noise."""

import torch
from jaxtyping import Float
from torch import Tensor

from o3d_picasso import ops
from o3d_picasso.io import Scan

NEIGHBOURS = 24
PATCHES = 0.05  # the `k` of superpoints that cover a wall or a seat, but stop at its edges


def smoothed(
    logits: Float[Tensor, "N classes"], scan: Scan, radius: float
) -> Float[Tensor, "N classes"]:
    """Half the mean over each vertex's neighbours within `radius`, and half that over its superpoint."""
    points = torch.from_numpy(scan.points).to(logits.device)
    near = ops.neighbour_pool(logits, ops.range_search(points, radius, limit=NEIGHBOURS), "mean")
    if scan.superpoints is None:
        ids = ops.superpoints(points, torch.from_numpy(scan.triangles).to(logits.device), k=PATCHES)
    else:
        ids = torch.from_numpy(scan.superpoints).to(logits.device)
    means = ops.neighbour_pool(logits, ops.graph.group_by(ids.int(), int(ids.max()) + 1), "mean")
    return (near + means.index_select(0, ids)) / 2
