"""Class lists and instance lists, and writing a file all at once or not at all."""

import json
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from jaxtyping import Float, Int

from o3d_picasso.errors import InputError

NUMBERED = re.compile(r"(\d+)[\s,;:]+(\S.*)")
SEPARATOR = re.compile(r"[,;\t]")
HEADING = re.compile(
    r"(?i)(?<![a-z])(class(es)?|labels?|names?|categor(y|ies)|legend|list)(?![a-z])"
)
UNDERLINE = re.compile(r"[-=_*~]{3,}")


class WriteError(InputError, OSError):
    """A file could not be written."""


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete. An error names `path`."""
    partial = path.with_name(f".{path.name[:40]}.{uuid.uuid4().hex[:12]}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("w+b") as file:
            yield file
        partial.replace(path)
    except WriteError:
        raise
    except Exception as error:
        # PyTorch raises an error of its own while it handles a full disk.
        cause = error if isinstance(error, OSError) else error.__context__
        if isinstance(error, InputError) or not isinstance(cause, OSError):
            raise
        is_blocked = isinstance(cause, FileExistsError | NotADirectoryError)
        reason = "a file has its folder's name" if is_blocked else cause.strerror or cause
        raise WriteError(f"{path} could not be written: {reason}") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def check_ours(path: Path, is_ours: Callable[[Path], object], kind: str) -> None:
    """Raises if `path` holds anything but an earlier file of this kind, which can be made again."""
    if path.exists() and not (path.is_file() and is_ours(path)):
        raise InputError(
            f"{path} is not an earlier {kind}, and would be overwritten:"
            " choose another place, or give --force"
        )


def spreadsheet_text(text: str) -> str:
    """Behind an apostrophe, if a spreadsheet would otherwise take it for a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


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


def is_listing(path: Path) -> bool:
    """Whether it is JSON that `write_instances` wrote."""
    return bool(re.match(rb'\[\]$|\[\s*{\s*"instance": 0,\s*"label"', start_of(path)))


def start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1_000_000)


def read_class_names(path: Path) -> tuple[str, ...]:
    """The names of `read_classes`, whose labels must be 0, 1, 2, ..."""
    classes = read_classes(path)
    if list(classes) != list(range(len(classes))):
        raise InputError(f"{path}: the labels must count 0, 1, 2, ... in order")
    return tuple(classes.values())


def read_classes(path: Path) -> dict[int, str]:
    """The class names by label, from a name a line. Lines start with their labels, or count from 0."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise InputError(f"{path} is missing: it lists the class names, one on each line") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    spaced = [
        line.strip(" \t,;") for line in text.splitlines() if not line.lstrip().startswith("#")
    ]
    lines = [line for line in spaced if line]
    numbered = [match for line in lines if (match := NUMBERED.fullmatch(line))]
    if not lines:
        raise InputError(f"{path} is empty: it lists the class names, one on each line")
    # Numbers say which lines are classes, so a heading above them does no harm.
    labels = list(range(len(lines)))
    is_numbered = len(numbered) > 1 or (numbered and int(numbered[0][1]) == 0)
    if is_numbered and [match[0] for match in numbered] == lines[-len(numbered) :]:
        labels, lines = [int(match[1]) for match in numbered], [match[2] for match in numbered]
        if len(set(labels)) < len(labels):
            raise InputError(f"{path} lists the label {max(labels, key=labels.count)} twice")
    elif _is_heading(
        lines[0], lines[1:], is_set_apart=spaced[spaced.index(lines[0]) + 1 :][:1] == [""]
    ):
        raise InputError(
            f"{path} starts with the heading {lines[0]!r}: remove it, or put # before it."
            " If it is a class, start each line with its label, from 0"
        )
    names = tuple(line.strip('"') for line in lines)
    for number, name in enumerate(names):
        if SEPARATOR.search(name):
            raise InputError(f"{path}: put one class name on each line, not {name!r}")
        if name in names[:number]:
            raise InputError(f"{path} lists {name!r} twice")
    return dict(zip(labels, names, strict=True))


def _is_heading(first: str, rest: Sequence[str], is_set_apart: bool) -> bool:
    """Whether the first line is marked up as a heading, speaks of classes, or is unlike the rest."""
    if first.endswith(":") or re.fullmatch(r"\[.*\]|[-=*]{2}.*", first):
        return True
    if not rest:
        return False
    means_none = re.match(r"(?i)(no|not|other|unknown|without)[ _-]", first)
    if HEADING.search(first) and not means_none and not any(map(HEADING.search, rest)):
        return True
    signs = (
        is_set_apart,
        first[0].isupper() and not any(line[0].isupper() for line in rest),
        len(first.split()) > max(len(line.split()) for line in rest),
    )
    return bool(UNDERLINE.fullmatch(rest[0])) or sum(signs) > 1
