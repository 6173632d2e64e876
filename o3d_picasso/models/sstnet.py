"""SSTNet in Open3D-ML's registry."""

from o3d_picasso.inference.instances import InstanceSegmenter
from o3d_picasso.models.base import SegmentationModel


class SSTNet(SegmentationModel):
    """Instance segmentation of meshes and clouds. Its keywords are a config's `model` section."""

    Segmenter = InstanceSegmenter
