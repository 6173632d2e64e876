"""Class lists and instance lists, and writing a file all at once or not at all."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from jaxtyping import Float, Int

from o3d_picasso.errors import InputError

NUMBERED = re.compile(r"(\d+)[\s,;:]+(\S.*)")
SEPARATOR = re.compile(r"[,;\t]")
HEADINGS = {"class", "classes", "label", "labels", "name", "names", "class_name", "class name"}


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as file:
        file.write(json.dumps(value, indent=2).encode())


def write_instances(
    path: Path,
    class_names: Sequence[str],
    labels: Int[np.ndarray, "P"],
    confidences: Float[np.ndarray, "P"],
    boxes: Float[np.ndarray, "P 2 3"],
) -> None:
    rows = enumerate(zip(labels.tolist(), confidences.tolist(), boxes.tolist(), strict=True))
    keys = "instance", "label", "class", "confidence", "box"
    values = ((number, label, class_names[label], *rest) for number, (label, *rest) in rows)
    write_json(path, [dict(zip(keys, row, strict=True)) for row in values])


def is_instance_list(path: Path) -> bool:
    """Whether `write_instances` wrote it."""
    return bool(re.match(rb'\[(\]$|\s*{\s*"instance": 0,\s*"label")', start_of(path)))


def start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1_000_000)


def read_class_names(path: Path) -> tuple[str, ...]:
    """One name a line, for the labels 0, 1, ...; a line may start with its label."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise InputError(f"{path} is missing: it lists the class names, one on each line") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    lines = [line.strip(" \t,;") for line in text.splitlines()]
    lines = [line for line in lines if line and not line.startswith("#")]
    numbered = [match for line in lines if (match := NUMBERED.fullmatch(line))]
    # Numbers say which lines are classes, so a heading above them does no harm.
    if len(numbered) > 1 and [match[0] for match in numbered] == lines[-len(numbered) :]:
        if [int(match[1]) for match in numbered] != list(range(len(numbered))):
            raise InputError(f"{path}: the labels must count 0, 1, 2, ... in order")
        lines = [match[2] for match in numbered]
    names = tuple(line.strip('"') for line in lines)
    if not names:
        raise InputError(f"{path} is empty: it lists the class names, one on each line")
    if names[0].lower() in HEADINGS or names[0].endswith(":"):
        raise InputError(
            f"{path} starts with the heading {names[0]!r}: remove it, or put # before it"
        )
    for number, name in enumerate(names):
        if SEPARATOR.search(name):
            raise InputError(f"{path}: put one class name on each line, not {name!r}")
        if name in names[:number]:
            raise InputError(f"{path} lists {name!r} twice")
    return names
