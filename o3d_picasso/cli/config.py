"""A config file and the command line's flags, made into a pipeline."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

import o3d_picasso
from o3d_picasso.discovery import PLUGIN
from o3d_picasso.errors import InputError
from o3d_picasso.options import suggestion

SECTIONS = ("dataset", "model", "pipeline")
FLAGS = {
    "dataset_path": "dataset",
    "ckpt_path": "model",
    **dict.fromkeys(
        ["main_log_dir", "device", "device_ids", "max_epochs", "batch_size", "seed"], "pipeline"
    ),
}


def bundled_configs() -> dict[str, Path]:
    folder = Path(str(files("o3d_picasso.configs")))
    return {path.stem: path for path in sorted(folder.glob("*.yml"))}


def read_config(
    name: str, flags: Mapping[str, Any], overrides: Sequence[str] = ()
) -> dict[str, Any]:
    path = _locate(name)
    try:
        config = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    for section in config if isinstance(config, dict) else ():
        if section not in SECTIONS:
            raise InputError(f"{path}: unknown section {section}. {suggestion(section, SECTIONS)}")
    for section in SECTIONS:
        if not isinstance(config, dict) or not isinstance(config.get(section), dict):
            raise InputError(f"{path} needs a `{section}` section")

    changes = {f"{FLAGS[key]}.{key}": flags[key] for key in FLAGS if flags.get(key) is not None}
    words = iter(overrides)
    for word in words:
        key, equals, text = word.removeprefix("--").partition("=")
        if not word.startswith("--") or key.partition(".")[0] not in SECTIONS or "." not in key:
            known = [
                f"--{flag}" for flag in (*FLAGS, *(f"{s}.{k}" for s in SECTIONS for k in config[s]))
            ]
            raise InputError(f"unknown argument {word}. {suggestion(word, known)}")
        changes[key] = text if equals else next(words, None)
        if changes[key] is None:
            raise InputError(f"{word} needs a value")
    for key, value in changes.items():
        *parents, leaf = key.split(".")
        section = config
        for parent in parents:
            if not isinstance(section.get(parent), dict):
                section[parent] = {}
            section = section[parent]
        section[leaf] = value
    return config


def _locate(name: str) -> Path:
    if Path(name).is_file():
        return Path(name)
    bundled = bundled_configs()
    if (stem := name.removesuffix(".yml")) in bundled:
        return bundled[stem]
    raise InputError(
        f"{name} is neither a file nor a bundled config. {suggestion(Path(stem).name, list(bundled))}"
    )


def build_pipeline(config: Mapping[str, Any]) -> Any:
    from o3d_picasso.datasets import STOCK, from_stock  # imports Open3D-ML, which takes seconds

    def build(section: str, *arguments: Any) -> Any:
        name, known = config[section].get("name"), PLUGIN[section.upper()]
        if section == "dataset" and name in list(STOCK):
            return from_stock(name, config[section])
        if name not in known:
            raise InputError(f"unknown {section}.name {name}. {suggestion(name, known)}")
        return getattr(o3d_picasso, name)(*arguments, **config[section])

    return build("pipeline", build("model"), build("dataset"))
