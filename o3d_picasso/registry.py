"""The names that a config may give. A class is listed as `module:Class`, and imported when needed."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from o3d_picasso.errors import InputError

Task = Literal["classes", "instances"]

# `register_network` adds a user's own, as classes.
MODELS: dict[str, Any] = {
    "PicassoNet": "o3d_picasso.models.picassonet:PicassoModel",
    "SSTNet": "o3d_picasso.models.sstnet:SSTModel",
}
DATASETS = {
    "ScanFolder": "o3d_picasso.data.datasets.scan_folder:ScanFolder",
    "ScannetMesh": "o3d_picasso.data.datasets.scannet:ScannetMesh",
    "S3DISMesh": "o3d_picasso.data.datasets.s3dis:S3DISMesh",
    "GeneratedRooms": "o3d_picasso.data.datasets.generated_rooms:GeneratedRooms",
}
# Open3D-ML's loaders that drop faces, instances or classes, and the readers that stand in for them.
STOCK_DATASETS = {"Scannet": "ScannetMesh", "S3DIS": "S3DISMesh"}
PIPELINES: dict[str, Task] = {"MeshSegmentation": "classes", "InstanceSegmentation": "instances"}


def pipeline_for(task: Task) -> str:
    return next(name for name, each in PIPELINES.items() if each == task)


def resolve(reference: Any) -> Any:
    """The class that `package.module:Class` or `folder/file.py:Class` names. A class is its own."""
    if not isinstance(reference, str):
        return reference
    source, _, name = reference.rpartition(":")
    module = import_source(source)
    if not hasattr(module, name):
        raise InputError(f"{source} defines no {name}")
    return getattr(module, name)


def import_source(source: str) -> Any:
    """Imports a module by its name, or a .py file as running it would: with its folder on the path."""
    if not source.endswith(".py"):
        return import_module(source)
    path = Path(source).expanduser().resolve()
    if not path.is_file():
        raise InputError(f"there is no file {source}")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    module = import_module(path.stem)
    if Path(getattr(module, "__file__", None) or "").resolve() != path:
        raise InputError(f"{source} has the name of another module, {path.stem}: rename the file")
    return module
