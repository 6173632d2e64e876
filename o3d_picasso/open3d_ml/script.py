"""What Open3D-ML's run_pipeline.py needs of the plugin. The start-up hook leads here."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from o3d_picasso import open3d_ml, registry
from o3d_picasso.config_files import load_yaml
from o3d_picasso.open3d_ml.datasets import Dataset


def find_class(kind: str, name: str) -> Any:
    """Our "model", "pipeline" or "dataset" of this name, or None. `file.py:Name` is a user's own."""
    if kind == "model" and (name in registry.MODELS or ":" in name):
        return getattr(open3d_ml, name, open3d_ml.Model)
    if kind == "dataset" and name in registry.DATASETS:
        return getattr(open3d_ml, name, Dataset)
    if kind == "dataset" and ":" in name:
        return registry.resolve(name)
    if kind == "pipeline" and name in registry.PIPELINES:
        if hasattr(sys.modules["__main__"], "main_worker"):  # the script is running, by any name
            repair_script(sys.argv[1:])
        return getattr(open3d_ml, name)
    return None


def repair_script(arguments: Sequence[str]) -> None:
    """Does two things that the script leaves undone.

    Its YAML reader lets a repeated key pass. And with several devices it exports --host and --port
    under names that PyTorch ignores.
    """
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-c", "--cfg_file", type=Path)
    parser.add_argument("--host")
    parser.add_argument("--port")
    parser.add_argument("--device_ids", nargs="*", default=())
    flags = parser.parse_known_args(arguments)[0]
    if flags.cfg_file and flags.cfg_file.suffix in (".yml", ".yaml"):
        load_yaml(flags.cfg_file)
    if len(flags.device_ids) > 1:
        os.environ["MASTER_ADDR"] = flags.host or os.environ.get("MASTER_ADDR", "localhost")
        os.environ["MASTER_PORT"] = flags.port or os.environ.get("MASTER_PORT", "12355")
