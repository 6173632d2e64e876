"""Picasso's operators, on CPU and CUDA tensors. docs/operators.md defines the dimension letters."""

from o3d_picasso.ops.decimation import Decimation, coarsen, decimate
from o3d_picasso.ops.filters import (
    SphericalKernel,
    fuzzy_kernel,
    gaussian_mixture,
    hard_kernel,
    harmonic_kernel,
    spherical_harmonics,
)
from o3d_picasso.ops.mesh import Mesh
from o3d_picasso.ops.mesh_convolution import (
    facet2facet,
    facet2vertex,
    texture_moments,
    vertex2facet,
    vertex2vertex,
)
from o3d_picasso.ops.point_convolution import spherical_conv
from o3d_picasso.ops.pooling import interpolate, mesh_pool, mesh_unpool, neighbour_pool
from o3d_picasso.ops.sampling import farthest_point_sample, inverse_density_sample, random_sample
from o3d_picasso.ops.search import Neighbours, knn_search, range_search

__all__ = [
    "Decimation",
    "Mesh",
    "Neighbours",
    "SphericalKernel",
    "coarsen",
    "decimate",
    "facet2facet",
    "facet2vertex",
    "farthest_point_sample",
    "fuzzy_kernel",
    "gaussian_mixture",
    "hard_kernel",
    "harmonic_kernel",
    "interpolate",
    "inverse_density_sample",
    "knn_search",
    "mesh_pool",
    "mesh_unpool",
    "neighbour_pool",
    "random_sample",
    "range_search",
    "spherical_conv",
    "spherical_harmonics",
    "texture_moments",
    "vertex2facet",
    "vertex2vertex",
]
