"""Lets Open3D-ML's unmodified scripts find the plugin.

`o3d_picasso.pth` calls `install` when any interpreter starts, so this module imports nothing that
is not loaded already. It waits for Open3D-ML's registries, and teaches them to load the plugin.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

BUILDERS = ("open3d._ml3d.utils.builder", "ml3d.utils.builder")
PLUGIN = {
    "MODEL": ("PicassoNet", "SSTNet"),
    "PIPELINE": ("MeshSegmentation", "InstanceSegmentation"),
    "DATASET": ("ScanFolder", "ScannetMesh", "S3DISMesh", "GeneratedRooms"),
}


def install() -> None:
    if not any(isinstance(finder, _Watcher) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Watcher())


class _Watcher:
    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in BUILDERS:
            return None
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path)
        if spec is not None:
            execute = spec.loader.exec_module

            def exec_module(builder: "Any") -> None:
                execute(builder)
                for kind, names in PLUGIN.items():
                    _load_on_demand(
                        getattr(builder, kind), names, name.removesuffix(".utils.builder")
                    )

            spec.loader.exec_module = exec_module
        return spec


def _load_on_demand(registry: "Any", names: tuple[str, ...], root: str) -> None:
    stock_get = registry.get

    def get(key: str, framework: str | None) -> "Any":
        # Open3D 0.20 loads its own classes lazily too, and its script never asks for them.
        __import__(f"{root}.torch" if framework == "torch" else f"{root}.datasets")
        if key in names and framework != "tf" and stock_get(key, framework) is None:
            registry._register_module(getattr(sys.modules["o3d_picasso"], key), framework)
        return stock_get(key, framework)

    registry.get = get
