"""The networks as Open3D-ML models."""

from o3d_picasso.models.base import SegmentationModel
from o3d_picasso.models.picassonet import PicassoNet

__all__ = ["PicassoNet", "SegmentationModel"]
