"""What the formats share: named columns, polygons and textures."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
from jaxtyping import Float, Float32, Int

from o3d_picasso.errors import InputError
from o3d_picasso.io.scan import Scan

RGB = ("red", "green", "blue")
COLOR_NAMES = (RGB, "rgb", ("rf", "gf", "bf"), [f"diffuse_{name}" for name in RGB])
PROPERTIES = ("label", "instance", "superpoint", "confidence")


def from_columns(columns: Mapping[str, np.ndarray], **rest: Any) -> Scan:
    columns = {name.lower(): column for name, column in columns.items()}
    if not all(axis in columns for axis in "xyz"):
        raise InputError(f"the scan has no x, y and z, only {', '.join(columns) or 'a header'}")
    points = np.column_stack([columns[axis] for axis in "xyz"])
    names = next((names for names in COLOR_NAMES if all(name in columns for name in names)), ())
    rest |= {f"{name}s": named(columns, name) for name in PROPERTIES}
    return Scan(
        points=points.astype(points.dtype.newbyteorder("="), copy=False),
        colors=unit_colors(np.column_stack([columns[name] for name in names])) if names else None,
        **rest,
    )


def named(columns: Mapping[str, np.ndarray], name: str) -> np.ndarray | None:
    return next((columns[key] for key in _spellings(name) if key in columns), None)


def is_read(column: str) -> bool:
    return column in chain("xyz", *COLOR_NAMES, *map(_spellings, PROPERTIES))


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
