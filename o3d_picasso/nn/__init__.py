"""Layers and networks, in plain PyTorch on top of `o3d_picasso.ops`."""

from o3d_picasso.nn.batch import Batch
from o3d_picasso.nn.layers import (
    Facet2Facet,
    Facet2Vertex,
    GaussianMixture,
    Pointwise,
    SphericalConv,
    Vertex2Facet,
    Vertex2Vertex,
)
from o3d_picasso.nn.picassonet import DualBlock, PicassoNet, PicassoSettings
from o3d_picasso.nn.sparse_unet import SparseUNet
from o3d_picasso.nn.sstnet import SSTNet, SSTSettings

__all__ = [
    "Batch",
    "DualBlock",
    "Facet2Facet",
    "Facet2Vertex",
    "GaussianMixture",
    "PicassoNet",
    "PicassoSettings",
    "Pointwise",
    "SSTNet",
    "SSTSettings",
    "SparseUNet",
    "SphericalConv",
    "Vertex2Facet",
    "Vertex2Vertex",
]
