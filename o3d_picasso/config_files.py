"""Reads a config, and applies the command line's flags to it."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from o3d_picasso.errors import InputError
from o3d_picasso.options import suggestion

SECTIONS = ("dataset", "model", "pipeline")
FLAGS = {
    "dataset_path": "dataset",
    "ckpt_path": "model",
    **dict.fromkeys(
        ["main_log_dir", "device", "device_ids", "max_epochs", "batch_size", "seed", "force"],
        "pipeline",
    ),
}


def bundled_configs() -> dict[str, Path]:
    folder = Path(str(files("o3d_picasso.configs")))
    return {path.stem: path for path in sorted(folder.glob("*.yml"))}


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which PyYAML would keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        lines: dict[str, int] = {}
        for key, _ in node.value:
            name, line = str(key.value), key.start_mark.line + 1
            if name in lines:
                raise yaml.YAMLError(f"{name} is given twice, on lines {lines[name]} and {line}")
            lines[name] = line
        return super().construct_mapping(node, deep)


def load_yaml(path: Path) -> Any:
    try:
        return yaml.load(path.read_bytes(), _Loader)
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None


def read_config(
    name: str | Path, flags: Mapping[str, Any] | None = None, overrides: Sequence[str] = ()
) -> dict[str, Any]:
    """Reads a config, and applies command-line options to it.

    Args:
        name: A YAML file, or the name of a bundled config.
        flags: Values by the name of a command's flag, such as `dataset_path` or `seed`.
        overrides: Words from a command line, such as `--pipeline.learning_rate=1e-3`.

    Returns:
        The sections `dataset`, `model` and `pipeline`, for `build_run`.
    """
    path, flags = _locate(str(name)), flags or {}
    config = load_yaml(path)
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
