"""Normals for a cloud, and edges in the order of how much the normals turn along them."""

import torch
from jaxtyping import Float, Int32
from torch import Tensor

from cupy_kernels import superpoints as kernels
from o3d_picasso.ops.memory import empty
from o3d_picasso.ops.search import Neighbours
from o3d_picasso.ops.tensors import arange, indices

LEVEL = 0.95  # the least |z| of a level surface's normal
SEEN_FROM_ABOVE, SEEN_FROM_BELOW = 1.4, 2.2  # metres above the floor


def plane_normals(near: Neighbours) -> Float[Tensor, "Q 3"]:
    """Of either sign. The queries of `near` are the first of its points."""
    normals = torch.empty_like(near.points[: len(near)])
    kernels.plane_normals(len(near), near.points, near.offsets, near.sources, normals)
    return normals


def cloud_normals(
    near: Neighbours, heights: Float[Tensor, "N"] | None = None
) -> Float[Tensor, "N 3"]:
    """Consistent within each connected piece, which faces a point high in the middle of the scan.

    Given `heights` above a floor, level surfaces face eye height, and the pieces that they touch
    follow them.
    """
    points, normals = near.points, plane_normals(near)
    if not len(points):
        return normals
    edges, _ = ascending(near.edges, points, normals, oriented=False)
    points, normals = points.cpu(), normals.cpu()
    parent, size = singletons(edges, len(points))
    root, anchor = torch.empty_like(parent), -1
    if heights is not None:
        heights = heights.cpu()
        side = (heights < SEEN_FROM_ABOVE).float() - (heights > SEEN_FROM_BELOW).float()
        known = ((normals[:, 2] * side).abs() > LEVEL).nonzero()[:, 0]
        if len(known):  # they start as one set, too large ever to be turned
            normals[known] *= (normals[known, 2] * side[known]).sign()[:, None]
            parent[known] = anchor = int(known[0])
            size[anchor] = len(points)
    kernels.orient_normals(1, edges, normals, parent, size, torch.ones_like(size), root)

    viewpoint = points.mean(0)
    viewpoint[2] = (viewpoint[2] + points[:, 2].max()) / 2
    votes = (normals * torch.nn.functional.normalize(viewpoint - points, dim=1)).sum(1)
    backwards = (torch.bincount(root, votes)[root] < 0) & (root != anchor)
    return torch.where(backwards[:, None], -normals, normals).to(near.points.device)


def ascending(
    edges: Int32[Tensor, "E 2"], points: Tensor, normals: Tensor, oriented: bool
) -> tuple[Int32[Tensor, "E 2"], Float[Tensor, "E"]]:
    """The edges and their weights in stable order, on the CPU for the serial sweep that follows."""
    weights, keys = empty(points, len(edges)), indices(points, len(edges))
    kernels.weigh_edges(len(edges), edges, points, normals, oriented, weights, keys)
    order = keys.argsort(stable=True)  # integers sort several times as fast as floats
    return edges.index_select(0, order).cpu(), weights.index_select(0, order).cpu()


def singletons(like: Tensor, count: int) -> tuple[Int32[Tensor, "N"], Int32[Tensor, "N"]]:
    parent = arange(like, count)
    return parent, torch.ones_like(parent)
