"""The coefficients by which a facet or a neighbour blends a convolution's filters."""

import math
from typing import NamedTuple

import torch
from jaxtyping import Float, Int32
from torch import Tensor
from torch.nn.functional import normalize

from o3d_picasso.ops.search import Neighbours
from o3d_picasso.ops.tensors import arange

HARMONICS = 16  # degrees 0 to 3
SAME_POINT = 1.01e-3  # the hard kernel's centre bin, in the points' units


def gaussian_mixture(
    normals: Float[Tensor, "M 3"], means: Float[Tensor, "T 3"], sharpness: Float[Tensor, "T"]
) -> Float[Tensor, "M T"]:
    """softmax(-½ s² |n - μ/|μ||²), expanded so that no [M, T, 3] tensor is made."""
    precision = sharpness.square()[:, None]
    lengths = (normals.square().sum(1) + 1) / 2
    logits = (precision * normalize(means, dim=1)) @ normals.T - precision * lengths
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
    norms = (directions.new_tensor(squared_norms) / (32 * math.pi)).sqrt()
    return (torch.stack(polynomials) * norms[:, None]).T.contiguous()


class SphericalKernel(NamedTuple):
    """Which of `size` filters each edge of a neighbour graph uses, and how much."""

    neighbours: Neighbours
    bins: Int32[Tensor, "E S"]
    coefficients: Float[Tensor, "E S"]
    size: int


def hard_kernel(neighbours: Neighbours, shape: tuple[int, int, int] = (8, 2, 1)) -> SphericalKernel:
    """One bin for each neighbour. `shape` counts azimuth, elevation and radial bins."""
    n, p, q = shape
    column, elevation = _locate(neighbours, shape)
    bins = (column + n * elevation.int().clamp(max=p - 1)) * (neighbours.distances > SAME_POINT)
    return SphericalKernel(
        neighbours, bins[:, None], elevation.new_ones(len(bins), 1), n * p * q + 1
    )


def fuzzy_kernel(
    neighbours: Neighbours, shape: tuple[int, int, int] = (8, 2, 1)
) -> SphericalKernel:
    """Shares each neighbour between the centre bin and the two nearest elevation bins."""
    n, p, q = shape
    column, elevation = _locate(neighbours, shape)
    between = (elevation - 0.5).clamp(0, p - 1)
    below = between.int()
    above = (below + 1).clamp(max=p - 1)
    outer = _reach(neighbours)
    upper = outer * (between - below)
    bins = torch.stack([torch.zeros_like(column), column + n * below, column + n * above], 1)
    coefficients = torch.stack([1 - outer, outer - upper, upper], 1)
    return SphericalKernel(neighbours, bins, coefficients, n * p * q + 1)


def harmonic_kernel(neighbours: Neighbours) -> SphericalKernel:
    """The centre filter, fading into 16 spherical harmonics of the direction."""
    outer = _reach(neighbours)[:, None]
    directions = normalize(neighbours.displacements, dim=1)
    coefficients = torch.cat([1 - outer, outer * spherical_harmonics(directions)], 1)
    bins = arange(outer, HARMONICS + 1).repeat(len(outer), 1)
    return SphericalKernel(neighbours, bins, coefficients, HARMONICS + 1)


def _reach(neighbours: Neighbours) -> Float[Tensor, "E"]:
    if math.isinf(neighbours.radius):
        raise ValueError("a spherical kernel needs a radius: use range_search, with a limit")
    return (neighbours.distances / neighbours.radius).clamp(max=1)


def _locate(
    neighbours: Neighbours, shape: tuple[int, int, int]
) -> tuple[Int32[Tensor, "E"], Float[Tensor, "E"]]:
    """Each edge's bin at the lowest elevation, and its elevation counted in bins."""
    if len(shape) != 3 or min(shape) < 1:
        raise ValueError(f"shape must be three positive bin counts, not {shape}")
    n, p, q = shape
    x, y, z = neighbours.displacements.T.contiguous()
    azimuth = (n * (torch.atan2(y, x) / (2 * math.pi) + 0.5)).int() % n
    shell = (q * _reach(neighbours)).int().clamp(max=q - 1)
    elevation = p * (torch.atan2(z, torch.hypot(x, y)) / math.pi + 0.5)
    return 1 + azimuth + n * p * shell, elevation
