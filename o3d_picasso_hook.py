"""Lets Open3D-ML's unmodified scripts find o3d-picasso.

`o3d_picasso.pth` calls `install` when any interpreter starts, so this module imports nothing that
is not loaded already. It stands outside the package because the working directory is not on the
path yet: importing the package now would choose the installed copy over a checkout.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

BUILDERS = ("open3d._ml3d.utils.builder", "ml3d.utils.builder")


def install() -> None:
    """Waits for Open3D-ML's registries, and has them ask the plugin for any name that they lack."""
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
                for registry in builder.MODEL, builder.PIPELINE, builder.DATASET:
                    _ask_plugin_too(registry, name.removesuffix(".utils.builder"))

            spec.loader.exec_module = exec_module
        return spec


def _ask_plugin_too(registry: "Any", root: str) -> None:
    stock_get = registry.get

    def get(key: str, framework: str | None) -> "Any":
        # Open3D 0.20 loads its own classes lazily, and its script never asks for them.
        __import__(f"{root}.torch" if framework == "torch" else f"{root}.datasets")
        found = stock_get(key, framework)
        if found is None and framework != "tf":
            from o3d_picasso.open3d_ml.script import find_class

            return find_class(registry.name, key)
        return found

    registry.get = get
