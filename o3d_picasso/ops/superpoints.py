"""Superpoints of a mesh or a point cloud."""

import torch
from jaxtyping import Float, Int, Int32, Int64
from torch import Tensor

from cupy_kernels import superpoints as kernels
from o3d_picasso.ops.mesh import Mesh
from o3d_picasso.ops.search import Neighbours, knn_search
from o3d_picasso.ops.tensors import arange, coordinates, empty, indices


def superpoints(
    vertices: Float[Tensor, "N 3"],
    faces: Int[Tensor, "M 3"] | None = None,
    *,
    k: float = 0.01,
    min_size: int = 20,
    neighbours: int = 10,
) -> Int64[Tensor, "N"]:
    """ScanNet's segmentation of one scan, numbered from 0. A larger `k` gives larger segments.

    Without faces, it runs on the graph of each point's nearest `neighbours`.
    """
    if not 0 <= k < torch.inf or min_size < 1 or neighbours < 2:
        raise ValueError("k must be at least 0, min_size at least 1, and neighbours at least 2")
    points = coordinates("vertices", vertices)
    if points.dtype == torch.float64:
        points = (points - points[:1]).float()
    if faces is None or not len(faces):
        near = knn_search(points, neighbours + 1)
        edges = torch.stack([near.rows, near.sources], 1)
        normals = cloud_normals(near, edges)
    else:
        mesh = Mesh(points, faces)
        around, normals = mesh.fans.corners, torch.empty_like(points)
        kernels.mean_normals(
            len(points), points, mesh.faces, around.offsets, around.sources, normals
        )
        edges = torch.stack([mesh.faces[:, corner] for corner in (0, 1, 0, 2, 2, 1)], 1).view(-1, 2)
    edges, weights = _ascending(edges, points, normals, oriented=True)
    parent, size = _singletons(edges, len(points))
    threshold, ids = (
        weights.new_full((len(points),), k),
        parent.new_empty(len(points), dtype=torch.int64),
    )
    kernels.segment_graph(1, edges, weights, float(k), min_size, parent, size, threshold, ids)
    return ids.to(points.device)


def cloud_normals(near: Neighbours, edges: Int32[Tensor, "E 2"]) -> Float[Tensor, "N 3"]:
    """Consistent within each connected piece, which faces a point high in the middle of the scan."""
    points, normals = near.points, torch.empty_like(near.points)
    if not len(points):
        return normals
    kernels.plane_normals(len(points), points, near.offsets, near.sources, normals)
    edges, _ = _ascending(edges, points, normals, oriented=False)
    points, normals = points.cpu(), normals.cpu()
    parent, size = _singletons(edges, len(points))
    root = torch.empty_like(parent)
    kernels.orient_normals(1, edges, normals, parent, size, torch.ones_like(size), root)

    viewpoint = points.mean(0)
    viewpoint[2] = (viewpoint[2] + points[:, 2].max()) / 2
    votes = (normals * torch.nn.functional.normalize(viewpoint - points, dim=1)).sum(1)
    backwards = torch.bincount(root, votes)[root] < 0
    return torch.where(backwards[:, None], -normals, normals).to(near.points.device)


def _ascending(
    edges: Int32[Tensor, "E 2"], points: Tensor, normals: Tensor, oriented: bool
) -> tuple[Int32[Tensor, "E 2"], Float[Tensor, "E"]]:
    """The edges and their weights in stable order, on the CPU for the serial sweep that follows."""
    weights, keys = empty(points, len(edges)), indices(points, len(edges))
    kernels.weigh_edges(len(edges), edges, points, normals, oriented, weights, keys)
    order = keys.argsort(stable=True)  # integers sort several times as fast as floats
    return edges.index_select(0, order).cpu(), weights.index_select(0, order).cpu()


def _singletons(like: Tensor, count: int) -> tuple[Int32[Tensor, "N"], Int32[Tensor, "N"]]:
    parent = arange(like, count)
    return parent, torch.ones_like(parent)
