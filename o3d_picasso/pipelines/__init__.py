"""Training, testing and inference, as Open3D-ML pipelines."""

from o3d_picasso.pipelines.instance_segmentation import InstanceSegmentation
from o3d_picasso.pipelines.mesh_segmentation import MeshSegmentation

__all__ = ["InstanceSegmentation", "MeshSegmentation"]
