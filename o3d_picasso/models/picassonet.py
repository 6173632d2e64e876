"""PicassoNet in Open3D-ML's registry."""

from o3d_picasso.inference.semantic import SemanticSegmenter
from o3d_picasso.models.base import SegmentationModel


class PicassoNet(SegmentationModel):
    """Semantic segmentation of triangle meshes. Its keywords are a config's `model` section."""

    Segmenter = SemanticSegmenter
