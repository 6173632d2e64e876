"""Every class that Open3D-ML sees, each a thin adapter, and every workaround for its ways."""

from o3d_picasso.open3d_ml.datasets import GeneratedRooms, S3DISMesh, ScanFolder, ScannetMesh
from o3d_picasso.open3d_ml.models import Model, PicassoNet, SSTNet
from o3d_picasso.open3d_ml.pipelines import InstanceSegmentation, MeshSegmentation

__all__ = [
    "GeneratedRooms",
    "InstanceSegmentation",
    "MeshSegmentation",
    "Model",
    "PicassoNet",
    "S3DISMesh",
    "SSTNet",
    "ScanFolder",
    "ScannetMesh",
]
