"""Segmentation of 3D scans. Names load on first use: every interpreter imports this at start-up."""

__version__ = "0.1.0"

_HOMES = {
    "InputError": "errors",
    "Scan": "io",
    "read_scan": "io",
    "write_scan": "io",
    "load": "inference",
    "PicassoNet": "models",
    "SSTNet": "models",
    "InstanceSegmentation": "pipelines",
    "MeshSegmentation": "pipelines",
    "ScanFolder": "datasets",
    "ScannetMesh": "datasets",
    "S3DISMesh": "datasets",
    "GeneratedRooms": "datasets",
    "Visualizer": "vis.ml_visualizer",
    "generate_room": "rooms",
}


def __getattr__(name: str):  # type: ignore[no-untyped-def]  # `typing` is slow to import
    from importlib import import_module

    if name in ("ops", "nn", "metrics"):
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
