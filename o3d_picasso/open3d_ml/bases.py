"""Open3D-ML's base classes, and what its script passes to their constructors."""

import copyreg
import os
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np
from open3d.ml.utils import Config

# The base classes have no public name, and must come from the copy that owns the registries.
_ROOT = "ml3d" if "OPEN3D_ML_ROOT" in os.environ else "open3d._ml3d"
BaseModel: Any = import_module(f"{_ROOT}.torch.models.base_model").BaseModel
BasePipeline: Any = import_module(f"{_ROOT}.torch.pipelines.base_pipeline").BasePipeline
BaseDataset: Any = import_module(f"{_ROOT}.datasets.base_dataset").BaseDataset
BaseDatasetSplit: Any = import_module(f"{_ROOT}.datasets.base_dataset").BaseDatasetSplit
stock_datasets: Any = import_module(f"{_ROOT}.datasets")

# An unpickled Config recurses for ever, which would stop a data set from reaching a worker.
copyreg.pickle(Config, lambda config: (Config, (config.cfg_dict,)))

_FROM_THE_SCRIPT = ("name", "seed", "device", "device_ids", "split", "mode", "rank")


def own_options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A constructor's keywords, less those that run_pipeline.py passes to everyone."""
    return {key: value for key, value in arguments.items() if key not in _FROM_THE_SCRIPT}


def integer_seed(seed: int | np.random.Generator | None, rank: int = 0) -> int | None:
    """The script hands all three constructors one Generator, from its seed plus their rank."""
    if isinstance(seed, np.random.Generator):
        return (int(seed.bit_generator.seed_seq.entropy) - rank) % 2**63  # type: ignore[attr-defined]
    return seed
