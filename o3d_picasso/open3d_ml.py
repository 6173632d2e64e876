"""Open3D-ML's base classes, and every workaround for their ways."""

import argparse
import copyreg
import os
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from open3d.ml.utils import Config

from o3d_picasso.errors import InputError
from o3d_picasso.inference import Result
from o3d_picasso.io import Scan

# The base classes have no public name, and must come from the copy that owns the registries.
_ROOT = "ml3d" if "OPEN3D_ML_ROOT" in os.environ else "open3d._ml3d"
BaseModel: Any = import_module(f"{_ROOT}.torch.models.base_model").BaseModel
BasePipeline: Any = import_module(f"{_ROOT}.torch.pipelines.base_pipeline").BasePipeline
BaseDataset: Any = import_module(f"{_ROOT}.datasets.base_dataset").BaseDataset
BaseDatasetSplit: Any = import_module(f"{_ROOT}.datasets.base_dataset").BaseDatasetSplit
StockScannet: Any = import_module(f"{_ROOT}.datasets.scannet").Scannet
StockS3DIS: Any = import_module(f"{_ROOT}.datasets.s3dis").S3DIS
RESOURCES = Path(import_module(f"{_ROOT}.datasets").__path__[0], "_resources")

# An unpickled Config recurses for ever, which would stop our data sets from reaching a worker.
copyreg.pickle(Config, lambda config: (Config, (config.cfg_dict,)))

_FROM_THE_SCRIPT = ("name", "seed", "device", "device_ids", "split", "mode", "rank")
_SPLITS = {"training": "train", "validation": "val", "testing": "test"}


def own_options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A constructor's keywords, less those that run_pipeline.py passes to everyone."""
    options = {key: value for key, value in arguments.items() if key not in _FROM_THE_SCRIPT}
    if "max_epochs" in options:  # the script's flag; its configs say max_epoch
        options["max_epoch"] = options.pop("max_epochs")
    return options


def integer_seed(seed: int | np.random.Generator | None, rank: int = 0) -> int:
    """The script hands all three constructors one Generator, from its seed plus their rank."""
    if isinstance(seed, np.random.Generator):
        return (int(seed.bit_generator.seed_seq.entropy) - rank) % 2**63  # type: ignore[attr-defined]
    if int(seed or 0) < 0:
        raise InputError(f"--seed must not be negative, as {seed} is")
    return int(seed or 0)


def _export_rendezvous() -> None:
    """With several devices, the script exports --host and --port under names that PyTorch ignores."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in "--host", "--port", "--device_ids":
        parser.add_argument(flag, nargs="*")
    flags = parser.parse_known_args()[0]
    if len(flags.device_ids or ()) > 1:
        for name, given, default in (
            ("MASTER_ADDR", flags.host, "localhost"),
            ("MASTER_PORT", flags.port, "12355"),
        ):
            os.environ[name] = given[0] if given else os.environ.get(name, default)


_export_rendezvous()


def split_name(split: str) -> str:
    return _SPLITS.get(split, split)


def to_data(scan: Scan) -> dict[str, Any]:
    """A scan under Open3D-ML's keys."""
    return {
        "point": scan.points,
        "feat": None if scan.colors is None else scan.colors * 255,
        "label": scan.vertex_labels(),
        "instance": np.full(len(scan.points), -1, np.int32)
        if scan.instances is None
        else scan.instances,
        "faces": scan.faces,
        "face_label": scan.face_labels if scan.labels is None else None,
        "superpoint": scan.superpoints,
        "up": scan.up,
        "unit": scan.unit,
    }


def to_scan(data: Mapping[str, Any] | Scan, name: str = "the scan") -> Scan:
    if isinstance(data, Scan):
        return data
    feat, face_labels = data.get("feat"), data.get("face_label")
    instances = data.get("instance")
    if instances is not None and "calib" in data:  # Open3D-ML's own Scannet, where 0 means none
        instances = np.asarray(instances) - 1
    return Scan(
        points=data["point"],
        faces=data.get("faces"),
        colors=None if feat is None else np.asarray(feat)[:, :3] / 255,
        labels=data.get("label") if face_labels is None else None,
        face_labels=face_labels,
        instances=instances,
        superpoints=data.get("superpoint"),
        name=name,
        up=data.get("up"),
        unit=data.get("unit"),
    )


def to_results(result: Result) -> dict[str, Any]:
    """Open3D-ML's `predict_labels` and `predict_scores`, and the other fields likewise."""
    arrays = {key: value for key, value in vars(result).items() if isinstance(value, np.ndarray)}
    return {f"predict_{key}": value for key, value in arrays.items()}


def to_result(results: Mapping[str, Any], class_names: tuple[str, ...]) -> Result:
    """Labels that come without scores count as certain."""
    fields = {key.removeprefix("predict_"): np.asarray(value) for key, value in results.items()}
    if "scores" not in fields:
        fields["scores"] = np.eye(len(class_names), dtype=np.float32)[fields["labels"]]
    return Result(class_names, **fields)
