"""A surface through the points of a cloud."""

import torch
from jaxtyping import Float, Int32
from torch import Tensor

from cupy_kernels import triangulation as kernels
from o3d_picasso.ops.memory import empty
from o3d_picasso.ops.normals import cloud_normals
from o3d_picasso.ops.search import knn_search
from o3d_picasso.ops.tensors import coordinates, indices

NEIGHBOURS = 16
SPARSEST = 6  # times the usual neighbourhood's radius: points farther apart are strays


def triangulate(
    points: Float[Tensor, "N 3"], *, room: bool = True, heights: Float[Tensor, "N"] | None = None
) -> Int32[Tensor, "M 3"]:
    """Meshes one point cloud, with its own points as the vertices.

    Each point i builds the Voronoi cells of its 16 nearest points in its tangent plane, and proposes
    the Delaunay triangles around it. A triangle is kept if two of its corners propose it.

        proposed(i) = {(i, j, k) : cell(i), cell(j) and cell(k) meet}

    Gaps stay holes, a stray point gets no triangle, and creases may be slightly non-manifold.

    Args:
        points: [N, 3] Positions.
        room: The cloud is a room, in metres and with z up. The triangles then face its inside.
        heights: [N] Each point's height above the floor. By default the floor is the lowest surface.

    Returns:
        [M, 3] Faces, wound consistently.
    """
    points = coordinates("points", points)
    points = (points - points[:1]).float()
    count = len(points)
    if count < 3:
        return indices(points, 0, 3)
    near = knn_search(points, NEIGHBOURS + 1)
    if room and heights is None:
        heights = points[:, 2] - points[:, 2].kthvalue(1 + count // 200).values
    normals = cloud_normals(near, heights)
    # A small cloud's rows are padded with the point itself, which spares a build for each size.
    found = near.sources.view(count, -1)
    neighbours = found[:, :1].repeat(1, NEIGHBOURS)
    neighbours[:, : found.shape[1] - 1] = found[:, 1:]
    # On a regular grid four points share a circle: small weights choose the diagonal.
    chance = torch.rand(count, generator=torch.Generator().manual_seed(0)).to(points.device)
    weights = 0.05 * chance * near.distances.view(count, -1)[:, 1].square()
    reach = SPARSEST * float(near.distances.view(count, -1)[:, -1].median())
    apexes = indices(points, count, NEIGHBOURS)
    flat, kept = empty(points, count, 3 * NEIGHBOURS), torch.empty_like(apexes, dtype=torch.bool)
    kernels.find_umbrellas(count, points, normals, weights, neighbours, reach, flat, apexes)
    kernels.confirm_triangles(count, neighbours, apexes, kept)
    slots = kept.view(-1).nonzero()[:, 0]
    corners = (slots // NEIGHBOURS).int(), neighbours.view(-1)[slots], apexes.view(-1)[slots]
    return torch.stack(corners, 1)
