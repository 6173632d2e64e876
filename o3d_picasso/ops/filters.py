"""The coefficients by which a facet or a neighbour blends a convolution's filters."""

import math
from typing import NamedTuple

import torch
from jaxtyping import Float, Int32
from torch import Tensor
from torch.nn.functional import normalize

from cupy_kernels import filters as kernels
from o3d_picasso.ops.memory import empty
from o3d_picasso.ops.search import Neighbours
from o3d_picasso.ops.tensors import arange, indices, upload

HARMONICS = 16  # degrees 0 to 3


def gaussian_mixture(
    normals: Float[Tensor, "M 3"], means: Float[Tensor, "T 3"], sharpness: Float[Tensor, "T"]
) -> Float[Tensor, "M T"]:
    """softmax(-½ s² |n - μ/|μ||²), expanded so that no [M, T, 3] tensor is made."""
    precision = (sharpness * sharpness)[:, None]
    axes = torch._weight_norm(means, precision)  # precision times the unit means, in one launch
    lengths = (normals * normals).sum(1) + 1
    logits = (axes @ normals.T).addcmul(precision, lengths, value=-0.5)
    return logits.softmax(0).T.contiguous()  # PyTorch's softmax is slow along a short last axis


def spherical_harmonics(directions: Float[Tensor, "M 3"]) -> Float[Tensor, "M 16"]:
    """The real orthonormal harmonics of degrees 0 to 3, by degree and then order from -l to l."""
    x, y, z = directions.T.contiguous()
    xx, yy, zz = x * x, y * y, z * z
    polynomials = [
        *(torch.ones_like(x), y, z, x),
        *(x * y, y * z, 3 * zz - 1, x * z, xx - yy),
        *(y * (3 * xx - yy), x * y * z, y * (5 * zz - 1), z * (5 * zz - 3)),
        *(x * (5 * zz - 1), z * (xx - yy), x * (xx - 3 * yy)),
    ]
    squared_norms = [8, 24, 24, 24, 120, 120, 10, 120, 30, 35, 840, 21, 14, 21, 210, 35]
    norms = (upload(squared_norms, directions, directions.dtype) / (32 * math.pi)).sqrt()
    return (torch.stack(polynomials) * norms[:, None]).T.contiguous()


class SphericalKernel(NamedTuple):
    """Which of `size` filters each edge of a neighbour graph uses, and how much."""

    neighbours: Neighbours
    bins: Int32[Tensor, "E S"]
    coefficients: Float[Tensor, "E S"]
    size: int


def hard_kernel(neighbours: Neighbours, shape: tuple[int, int, int] = (8, 2, 1)) -> SphericalKernel:
    """One bin for each neighbour. `shape` counts azimuth, elevation and radial bins."""
    return _binned(neighbours, shape, fuzzy=False)


def fuzzy_kernel(
    neighbours: Neighbours, shape: tuple[int, int, int] = (8, 2, 1)
) -> SphericalKernel:
    """Shares each neighbour between the centre bin and the two nearest elevation bins."""
    return _binned(neighbours, shape, fuzzy=True)


def harmonic_kernel(neighbours: Neighbours) -> SphericalKernel:
    """The centre filter, fading into 16 spherical harmonics of the direction."""
    outer = (neighbours.distances / _radius(neighbours)).clamp(max=1)[:, None]
    directions = normalize(neighbours.displacements, dim=1)
    coefficients = torch.cat([1 - outer, outer * spherical_harmonics(directions)], 1)
    bins = arange(outer, HARMONICS + 1).repeat(len(outer), 1)
    return SphericalKernel(neighbours, bins, coefficients, HARMONICS + 1)


def _radius(neighbours: Neighbours) -> float:
    if math.isinf(neighbours.radius):
        raise ValueError("a spherical kernel needs a radius: use range_search, with a limit")
    return neighbours.radius


def _binned(near: Neighbours, shape: tuple[int, int, int], fuzzy: bool) -> SphericalKernel:
    if len(shape) != 3 or min(shape) < 1:
        raise ValueError(f"shape must be three positive bin counts, not {shape}")
    like, edges, shares = near.sources, len(near.sources), 3 if fuzzy else 1
    sides = empty(like, 2, 2 * edges)
    kernels.edge_tangents(edges, near.points, near.queries, near.sources, near.rows, sides.view(-1))
    bins, coefficients = indices(like, edges, shares), empty(like, edges, shares)
    inputs = torch.atan2(*sides), near.distances, _radius(near), *shape, fuzzy
    kernels.bin_edges(edges, *inputs, bins, coefficients)
    return SphericalKernel(near, bins, coefficients, math.prod(shape) + 1)
