"""Open3D-ML's base classes, and every workaround for their ways."""

import copyreg
import os
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np
import torch
from open3d.ml.utils import Config

from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan

# The base classes have no public name, and must come from the copy that owns the registries.
_ROOT = "ml3d" if "OPEN3D_ML_ROOT" in os.environ else "open3d._ml3d"
BaseModel: Any = import_module(f"{_ROOT}.torch.models.base_model").BaseModel
BasePipeline: Any = import_module(f"{_ROOT}.torch.pipelines.base_pipeline").BasePipeline
BaseDataset: Any = import_module(f"{_ROOT}.datasets.base_dataset").BaseDataset
BaseDatasetSplit: Any = import_module(f"{_ROOT}.datasets.base_dataset").BaseDatasetSplit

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


def integer_seed(seed: int | np.random.Generator | None) -> int:
    """The script hands all three constructors one Generator: recover what it was seeded with."""
    if isinstance(seed, np.random.Generator):
        return int(seed.bit_generator.seed_seq.entropy) % 2**63  # type: ignore[attr-defined]
    if int(seed or 0) < 0:
        raise InputError(f"--seed must not be negative, as {seed} is")
    return int(seed or 0)


def choose_device(device: str | None, device_ids: list[int] | None) -> torch.device:
    """CUDA where there is one, as in Open3D-ML, which however ignores the index."""
    kind, _, index = str(device or "cuda").replace("gpu", "cuda").partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdigit():
        raise InputError(f"device must be cpu, cuda or cuda:N, not {device}")
    if kind == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    number = int(index or (device_ids or [0])[0])
    if not 0 <= number < torch.cuda.device_count():
        raise InputError(f"there is no GPU {number}: this machine has {torch.cuda.device_count()}")
    return torch.device("cuda", number)


def split_name(split: str) -> str:
    return _SPLITS.get(split, split)


def to_data(scan: Scan) -> dict[str, Any]:
    """A scan under Open3D-ML's keys. With labelled faces, a vertex gets one of its faces' labels."""
    unlabelled = np.full(len(scan.points), -1, np.int32)
    labels = unlabelled.copy() if scan.labels is None else scan.labels
    face_labels = scan.face_labels if scan.labels is None else None
    if face_labels is not None and scan.faces is not None:
        labels[scan.faces[face_labels >= 0]] = face_labels[face_labels >= 0, None]
    return {
        "point": scan.points,
        "feat": None if scan.colors is None else scan.colors * 255,
        "label": labels,
        "instance": unlabelled if scan.instances is None else scan.instances,
        "faces": scan.faces,
        "face_label": face_labels,
        "superpoint": scan.superpoints,
    }


def to_scan(data: Mapping[str, Any] | Scan, name: str = "the scan") -> Scan:
    if isinstance(data, Scan):
        return data
    feat, face_labels = data.get("feat"), data.get("face_label")
    return Scan(
        points=data["point"],
        faces=data.get("faces"),
        colors=None if feat is None else np.asarray(feat)[:, :3] / 255,
        labels=data.get("label") if face_labels is None else None,
        face_labels=face_labels,
        instances=data.get("instance"),
        superpoints=data.get("superpoint"),
        name=name,
    )
