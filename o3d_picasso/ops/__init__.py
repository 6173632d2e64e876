"""The operators, on CPU and CUDA tensors. docs/operators.md defines the dimension letters."""

from o3d_picasso.ops.decimation import Decimation, coarsen, decimate
from o3d_picasso.ops.dense import linear
from o3d_picasso.ops.filters import (
    SphericalKernel,
    fuzzy_kernel,
    gaussian_mixture,
    hard_kernel,
    harmonic_kernel,
    spherical_harmonics,
)
from o3d_picasso.ops.memory import keep_freed_memory
from o3d_picasso.ops.mesh import Mesh
from o3d_picasso.ops.mesh_convolution import (
    facet2facet,
    facet2vertex,
    texture_moments,
    vertex2facet,
    vertex2vertex,
)
from o3d_picasso.ops.norm import batch_norm
from o3d_picasso.ops.oversegmentation import superpoints
from o3d_picasso.ops.point_convolution import spherical_conv
from o3d_picasso.ops.pooling import interpolate, mesh_pool, mesh_unpool, neighbour_pool
from o3d_picasso.ops.sampling import farthest_point_sample, inverse_density_sample, random_sample
from o3d_picasso.ops.search import Neighbours, knn_search, range_search
from o3d_picasso.ops.sparse_convolution import inverse_conv, strided_conv, submanifold_conv
from o3d_picasso.ops.tree import superpoint_tree
from o3d_picasso.ops.triangulation import triangulate
from o3d_picasso.ops.voxels import Voxelisation, Voxels, voxelise

__all__ = [
    "Decimation",
    "Mesh",
    "Neighbours",
    "SphericalKernel",
    "Voxelisation",
    "Voxels",
    "batch_norm",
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
    "inverse_conv",
    "inverse_density_sample",
    "keep_freed_memory",
    "knn_search",
    "linear",
    "mesh_pool",
    "mesh_unpool",
    "neighbour_pool",
    "random_sample",
    "range_search",
    "spherical_conv",
    "spherical_harmonics",
    "strided_conv",
    "submanifold_conv",
    "superpoint_tree",
    "superpoints",
    "texture_moments",
    "triangulate",
    "vertex2facet",
    "vertex2vertex",
    "voxelise",
]
