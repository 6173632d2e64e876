"""Segmentation of 3D scans. Each name is imported on first use, because PyTorch takes seconds."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # for editors
    from o3d_picasso import metrics, nn, ops
    from o3d_picasso.config import build_run
    from o3d_picasso.config_files import read_config
    from o3d_picasso.errors import InputError
    from o3d_picasso.inference import Result, load
    from o3d_picasso.io import Scan, read_scan, write_scan
    from o3d_picasso.models import register_network
    from o3d_picasso.open3d_ml import (
        GeneratedRooms,
        InstanceSegmentation,
        MeshSegmentation,
        Model,
        PicassoNet,
        S3DISMesh,
        ScanFolder,
        ScannetMesh,
        SSTNet,
    )
    from o3d_picasso.open3d_ml.visualizer import Visualizer
    from o3d_picasso.rooms import generate_room

from o3d_picasso import registry

__version__ = "0.2.0"
__all__ = [
    "GeneratedRooms",
    "InputError",
    "InstanceSegmentation",
    "MeshSegmentation",
    "Model",
    "PicassoNet",
    "Result",
    "S3DISMesh",
    "SSTNet",
    "Scan",
    "ScanFolder",
    "ScannetMesh",
    "Visualizer",
    "build_run",
    "generate_room",
    "load",
    "metrics",
    "nn",
    "ops",
    "read_config",
    "read_scan",
    "register_network",
    "write_scan",
]

_PACKAGES = ("metrics", "nn", "ops")
_NAMES = {
    "config": ("build_run",),
    "config_files": ("read_config",),
    "errors": ("InputError",),
    "inference": ("Result", "load"),
    "io": ("Scan", "read_scan", "write_scan"),
    "models": ("register_network",),
    "open3d_ml": ("Model", *registry.MODELS, *registry.PIPELINES, *registry.DATASETS),
    "open3d_ml.visualizer": ("Visualizer",),
    "rooms": ("generate_room",),
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return ["__version__", *_PACKAGES, *_HOMES]
