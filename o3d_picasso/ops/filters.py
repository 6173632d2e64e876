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
    """Shares each facet among T filters, by how near its normal is to each filter's direction.

        out[f, t] = softmax_t(−½ sharpness[t]² |normals[f] − means[t] / |means[t]||²)

    Args:
        normals: [M, 3] The facets' normals.
        means: [T, 3] Each filter's direction. Its length does not matter.
        sharpness: [T] The inverse of each Gaussian's standard deviation.

    Returns:
        [M, T] Coefficients for `facet2vertex`. Each row sums to 1.
    """
    # The square is expanded, so that no [M, T, 3] tensor is made.
    precision = (sharpness * sharpness)[:, None]
    axes = torch._weight_norm(means, precision)  # precision times the unit means, in one launch
    lengths = (normals * normals).sum(1) + 1
    logits = (axes @ normals.T).addcmul(precision, lengths, value=-0.5)
    return logits.softmax(0).T.contiguous()  # PyTorch's softmax is slow along a short last axis


def spherical_harmonics(directions: Float[Tensor, "M 3"]) -> Float[Tensor, "M 16"]:
    """Evaluates the real orthonormal spherical harmonics Y of degrees l = 0 to 3.

        out[f, l² + l + m] = Y[l, m](directions[f])      for −l ≤ m ≤ l

    Args:
        directions: [M, 3] Unit vectors, such as the facets' normals.

    Returns:
        [M, 16] Coefficients for `facet2vertex`, which need no learning.
    """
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
    """The filters that each neighbour uses in `spherical_conv`.

    `hard_kernel`, `fuzzy_kernel` and `harmonic_kernel` make these. One serves any number of layers.

    Attributes:
        neighbours: The search, with E pairs of a query and a neighbour.
        bins: [E, S] The S filters that each pair uses.
        coefficients: [E, S] The share of each of those filters.
        size: The number of filters, T.
    """

    neighbours: Neighbours
    bins: Int32[Tensor, "E S"]
    coefficients: Float[Tensor, "E S"]
    size: int


def hard_kernel(neighbours: Neighbours, shape: tuple[int, int, int] = (8, 2, 1)) -> SphericalKernel:
    """Divides the ball around each query into bins, and gives each neighbour its bin's filter.

    For `shape` (n, p, q), a neighbour at azimuth θ, elevation φ and distance ρ has

        bin = 1 + ⌊n (θ/2π + ½)⌋ + n ⌊p (φ/π + ½)⌋ + n p ⌊q ρ / radius⌋

    Bin 0 is the centre. It takes the neighbours within about 0.001 units of the query.

    Args:
        neighbours: The result of a `range_search`.
        shape: The numbers of azimuth, elevation and radial bins.

    Returns:
        A kernel of T = n p q + 1 filters.
    """
    return _binned(neighbours, shape, fuzzy=False)


def fuzzy_kernel(
    neighbours: Neighbours, shape: tuple[int, int, int] = (8, 2, 1)
) -> SphericalKernel:
    """Like `hard_kernel`, but shares each neighbour among three bins, so that borders are soft.

    They are the centre, and the two elevation bins whose middles the neighbour lies between. At
    distance ρ, and a fraction u of the way from the lower middle to the upper:

        centre = 1 − ρ / radius,   lower = (1 − u) ρ / radius,   upper = u ρ / radius

    Args:
        neighbours: The result of a `range_search`.
        shape: The numbers (n, p, q) of azimuth, elevation and radial bins.

    Returns:
        A kernel of T = n p q + 1 filters.
    """
    return _binned(neighbours, shape, fuzzy=True)


def harmonic_kernel(neighbours: Neighbours) -> SphericalKernel:
    """A kernel without bins: a centre filter, which fades into 16 spherical harmonics.

    For a neighbour at distance ρ in the direction d:

        coefficients = [1 − ρ / radius,  spherical_harmonics(d) ρ / radius]

    Args:
        neighbours: The result of a `range_search`.

    Returns:
        A kernel of T = 17 filters.
    """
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
