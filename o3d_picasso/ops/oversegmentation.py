"""Superpoints of a mesh or a point cloud."""

import torch
from jaxtyping import Float, Int, Int64
from torch import Tensor

from cupy_kernels import superpoints as kernels
from o3d_picasso.ops.mesh import Mesh
from o3d_picasso.ops.normals import ascending, cloud_normals, singletons
from o3d_picasso.ops.search import knn_search
from o3d_picasso.ops.tensors import coordinates


def superpoints(
    vertices: Float[Tensor, "N 3"],
    faces: Int[Tensor, "M 3"] | None = None,
    *,
    k: float = 0.01,
    min_size: int = 20,
    neighbours: int = 10,
) -> Int64[Tensor, "N"]:
    """Splits one scan into smooth patches, by the graph segmentation that ScanNet uses.

    An edge between vertices with normals n and n' weighs w = 1 − n · n', squared where the surface
    is convex. From the lightest edge up, an edge joins its two patches if, for each patch P,

        w <= (the weight of the edge that formed P) + k / |P|

    Args:
        vertices: [N, 3] Positions.
        faces: [M, 3] A mesh's faces, which give the edges. None for a cloud.
        k: A larger value gives larger patches.
        min_size: Patches of fewer vertices are then joined to a neighbouring one.
        neighbours: For a cloud, each point has an edge to this many of its nearest.

    Returns:
        [N] Each vertex's superpoint, numbered from 0.
    """
    if not 0 <= k < torch.inf or min_size < 1 or neighbours < 2:
        raise ValueError("k must be at least 0, min_size at least 1, and neighbours at least 2")
    points = coordinates("vertices", vertices)
    if points.dtype == torch.float64:
        points = (points - points[:1]).float()
    if faces is None or not len(faces):
        near = knn_search(points, neighbours + 1)
        edges, normals = near.edges, cloud_normals(near)
    else:
        mesh = Mesh(points, faces)
        around, normals = mesh.fans.corners, torch.empty_like(points)
        kernels.mean_normals(
            len(points), points, mesh.faces, around.offsets, around.sources, normals
        )
        edges = torch.stack([mesh.faces[:, corner] for corner in (0, 1, 0, 2, 2, 1)], 1).view(-1, 2)
    edges, weights = ascending(edges, points, normals, oriented=True)
    parent, size = singletons(edges, len(points))
    threshold, ids = (
        weights.new_full((len(points),), k),
        parent.new_empty(len(points), dtype=torch.int64),
    )
    kernels.segment_graph(1, edges, weights, float(k), min_size, parent, size, threshold, ids)
    return ids.to(points.device)
