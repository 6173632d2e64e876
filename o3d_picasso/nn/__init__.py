"""Layers and networks, in plain PyTorch on top of `o3d_picasso.ops`."""

from o3d_picasso.nn.batch import Batch
from o3d_picasso.nn.layers import (
    Facet2Facet,
    Facet2Vertex,
    GaussianMixture,
    NormReLU,
    Pointwise,
    SphericalConv,
    Standardise,
    Vertex2Facet,
    Vertex2Vertex,
)
from o3d_picasso.nn.picassonet import DualBlock, PicassoNet, PicassoSettings
from o3d_picasso.nn.sparse_unet import SparseConv, SparseUNet
from o3d_picasso.nn.sstnet import SSTNet, SSTSettings

__all__ = [
    "Batch",
    "DualBlock",
    "Facet2Facet",
    "Facet2Vertex",
    "GaussianMixture",
    "NormReLU",
    "PicassoNet",
    "PicassoSettings",
    "Pointwise",
    "SSTNet",
    "SSTSettings",
    "SparseConv",
    "SparseUNet",
    "SphericalConv",
    "Standardise",
    "Vertex2Facet",
    "Vertex2Vertex",
]
