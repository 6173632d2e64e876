"""From a config to a run. Open3D is imported only for what needs it."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from o3d_picasso import registry
from o3d_picasso.data.datasets import ScanDataset, open_dataset
from o3d_picasso.errors import InputError
from o3d_picasso.options import suggestion
from o3d_picasso.training import ModelState, Run


def build_run(config: Mapping[str, Mapping[str, Any]]) -> Run:
    """Sets up training and testing from a config.

    Args:
        config: The sections `dataset`, `model` and `pipeline`, as `read_config` returns them.

    Returns:
        A run that can `train()`, `test()` and `predict(scan)`.
    """
    model = ModelState(**{"name": "", **config["model"]})
    run = Run(model, _dataset(config["dataset"]), **config.get("pipeline", {}))
    if find_spec("open3d"):
        run.illustrate = _add_prediction
    return run


def _dataset(section: Mapping[str, Any]) -> ScanDataset:
    name, ours = str(section.get("name")), [*registry.DATASETS, *registry.STOCK_DATASETS]
    if name in ours:
        return open_dataset(section)
    kind, known = registry.resolve(name) if ":" in name else None, ours
    if isinstance(kind, type) and issubclass(kind, ScanDataset):
        return kind(**{**section, "name": kind.__name__})
    if find_spec("open3d"):
        from o3d_picasso.open3d_ml.datasets import open_foreign, stock_names

        if kind or name in stock_names():
            return open_foreign(kind or name, section)
        known = [*ours, *stock_names()]
    raise InputError(f"unknown dataset.name {name}. {suggestion(name, known)}")


def _add_prediction(*arguments: Any) -> None:
    from o3d_picasso.open3d_ml.tensorboard import add_prediction

    add_prediction(*arguments)
