"""The networks as Open3D-ML models."""

from o3d_picasso.models.base import SegmentationModel
from o3d_picasso.models.picassonet import PicassoNet
from o3d_picasso.models.sstnet import SSTNet

__all__ = ["PicassoNet", "SSTNet", "SegmentationModel"]
