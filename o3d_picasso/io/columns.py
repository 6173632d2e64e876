"""What the formats share: named columns, polygons and textures."""

import re
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
from jaxtyping import Float, Float32, Int, UInt8

from o3d_picasso.errors import InputError
from o3d_picasso.io.scan import FILE_COLUMNS, VERTEX_FIELDS, Scan

RGB = ("red", "green", "blue")
COLOR_NAMES = (RGB, "rgb", ("rf", "gf", "bf"), [f"diffuse_{name}" for name in RGB])


def from_columns(columns: Mapping[str, Any], **rest: Any) -> Scan:
    """A scan from a file's named columns. Numeric ones that fill no field become its attributes."""
    left = {name.lower(): column for name, column in columns.items()}
    if not all(axis in left for axis in "xyz"):
        raise InputError(f"the scan has no x, y and z, only {', '.join(left) or 'a header'}")
    points = np.column_stack([left.pop(axis) for axis in "xyz"])
    if names := next((names for names in COLOR_NAMES if all(name in left for name in names)), ()):
        rest["colors"] = unit_colors(np.column_stack([left.pop(name) for name in names]))
    for key, name in FILE_COLUMNS.items():
        rest[key] = next((left.pop(each) for each in _spellings(name) if each in left), None)
    attributes = {
        f"{name}_" if name in VERTEX_FIELDS else name: column
        for name, column in left.items()
        if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind in "biuf"
    }
    points = points.astype(points.dtype.newbyteorder("="), copy=False)
    return Scan(points, attributes=attributes, **rest)


def to_columns(scan: Scan) -> dict[str, np.ndarray]:
    """A scan's vertices as a file's named columns, with 8-bit colours."""
    columns = dict(zip("xyz", scan.points.T, strict=True))
    if scan.colors is not None:
        columns |= zip(RGB, byte_colors(scan.colors).T, strict=True)
    for key, name in FILE_COLUMNS.items():
        if (column := getattr(scan, key)) is not None:
            columns[name] = column
    for name, column in scan.attributes.items():
        name = re.sub(r"[^\w.-]|(?<=end)_(?=header)", "-", name.replace(" ", "_")) or "_"
        while name in columns:
            name += "_"
        columns[name] = column
    return columns


def byte_colors(colors: Float[np.ndarray, "N 3"]) -> UInt8[np.ndarray, "N 3"]:
    return (np.nan_to_num(colors).clip(0, 1) * 255).round().astype(np.uint8)


def named(columns: Mapping[str, np.ndarray], name: str) -> np.ndarray | None:
    return next((columns[key] for key in _spellings(name) if key in columns), None)


def is_read(column: str) -> bool:
    return column in chain("xyz", *COLOR_NAMES, *map(_spellings, FILE_COLUMNS.values()))


def _spellings(name: str) -> tuple[str, ...]:
    """CloudCompare saves a property with the prefix `scalar_`."""
    return name, f"{name}s", f"scalar_{name}"


def unit_colors(colors: np.ndarray) -> Float32[np.ndarray, "N 3"]:
    """From floats up to 1, or from 8 or 16 bits."""
    if colors.dtype.kind == "f" and not (colors > 1.01).any():
        return colors.astype(np.float32)
    return colors.astype(np.float32) / (65535 if (colors > 255).any() else 255)


def fans(sides: Int[np.ndarray, "P"]) -> tuple[Int[np.ndarray, "M 3"], Int[np.ndarray, "M"]]:
    """Triangles, as positions among the polygons' corners laid end to end, and each one's polygon."""
    counts = (sides.astype(np.int64) - 2).clip(min=0)
    polygon = np.repeat(np.arange(len(sides)), counts)
    first = (sides.cumsum(dtype=np.int64) - sides.astype(np.int64))[polygon]
    second = first + 1 + np.arange(len(polygon)) - (counts.cumsum() - counts)[polygon]
    return np.column_stack([first, second, second + 1]), polygon


def sample_texture(image: Any, uv: Float[np.ndarray, "N 2"]) -> Float32[np.ndarray, "N 3"]:
    """The texels of a repeating Pillow image, whose v counts from the bottom."""
    texels = np.asarray(image.convert("RGB"))[::-1]
    size = np.array(texels.shape[1::-1])
    column, row = np.minimum(np.where(uv == 1, 1, uv % 1) * size, size - 1).astype(int).T
    return texels[row, column].astype(np.float32) / 255
