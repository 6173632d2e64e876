"""Between a scan and the named columns in which most formats store one."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float, Float32, UInt8

from o3d_picasso.errors import InputError
from o3d_picasso.io.scan import FILE_COLUMNS, VERTEX_FIELDS, Scan

RGB = ("red", "green", "blue")
COLOR_NAMES = (
    *(RGB, ("r", "g", "b"), ("rf", "gf", "bf")),
    *(tuple(prefix + name for name in RGB) for prefix in ("diffuse_", "color_", "color")),
)
SPLAT_COLORS = ("f_dc_0", "f_dc_1", "f_dc_2")
SPLAT_SCALE = 0.5 / np.sqrt(np.pi)  # the constant spherical harmonic
# What other programs call our columns. These stay among the attributes too, with their raw values.
OTHER_NAMES = {
    "label": ("classification", "class", "class_id", "label_id", "semantic_label", "semantic"),
    "instance": ("object", "object_id", "instance_id", "instance_label"),
}


def from_columns(columns: Mapping[str, Any], **rest: Any) -> Scan:
    """A scan from a file's named columns. Numeric ones that fill no field become its attributes."""
    left = {name.lower(): column for name, column in columns.items()}
    if not all(axis in left for axis in "xyz"):
        raise InputError(f"the scan has no x, y and z, only {', '.join(left) or 'a header'}")
    points = np.column_stack([left.pop(axis) for axis in "xyz"])
    if names := next((names for names in COLOR_NAMES if all(name in left for name in names)), ()):
        rest["colors"] = unit_colors(np.column_stack([left.pop(name) for name in names]))
    elif all(name in left for name in SPLAT_COLORS):
        harmonics = np.column_stack([left[name] for name in SPLAT_COLORS])
        rest["colors"] = (0.5 + SPLAT_SCALE * harmonics).clip(0, 1)
    # A prediction has our own columns. Any of another name came along from its input.
    is_prediction = "label" in left and "confidence" in left
    for key, name in FILE_COLUMNS.items():
        is_id = VERTEX_FIELDS[key].dtype == np.int32
        if spelling := next((each for each in spellings(name) if each in left), None):
            rest[key] = ids(left.pop(spelling)) if is_id else left.pop(spelling)
        elif not is_prediction:
            rest[key] = ids_by_another_name(left, name)
    attributes = {
        f"{name}_" if name in VERTEX_FIELDS else name: column
        for name, column in left.items()
        if _is_numeric(column)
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
        name = re.sub(r"^-|[^\w.-]", "_", name).replace("end_header", "end-header") or "_"
        while name in columns:
            name += "_"
        columns[name] = column
    return columns


def spellings(name: str) -> tuple[str, ...]:
    """A column's name, its plural, and the name under which CloudCompare saves it."""
    return name, f"{name}s", f"scalar_{name}"


def named(columns: Mapping[str, np.ndarray], name: str) -> np.ndarray | None:
    """The column of that name, in any of its spellings."""
    return next((columns[key] for key in spellings(name) if key in columns), None)


def ids(column: np.ndarray) -> np.ndarray:
    """With -1 for none, which floats spell as NaN and unsigned 32-bit integers as their largest."""
    if column.dtype.kind == "i":
        return column
    return np.where(np.isnan(column) | (column == 2**32 - 1), np.float64(-1), column)


def ids_by_another_name(columns: Mapping[str, Any], name: str) -> np.ndarray | None:
    """The first column that other programs use for `name`, if it holds whole numbers."""
    for other in OTHER_NAMES.get(name, ()):
        if (column := named(columns, other)) is not None and _is_numeric(column):
            found = ids(column)
            if (np.abs(found) < 2**31).all() and (found == found.round()).all():
                return found
    return None


def unit_colors(colors: np.ndarray) -> Float32[np.ndarray, "N 3"]:
    """From floats up to 1, or from 8 or 16 bits."""
    if colors.dtype.kind == "f" and not (colors > 1.01).any():
        return colors.astype(np.float32)
    return colors.astype(np.float32) / (65535 if (colors > 255).any() else 255)


def byte_colors(colors: Float[np.ndarray, "N 3"]) -> UInt8[np.ndarray, "N 3"]:
    """From floats up to 1."""
    return (np.nan_to_num(colors).clip(0, 1) * 255).round().astype(np.uint8)


def unpacked_colors(packed: np.ndarray) -> dict[str, UInt8[np.ndarray, "N"]]:
    """Red, green and blue, from integers of the form 0xRRGGBB."""
    shifts = zip(RGB, (16, 8, 0), strict=True)
    return {name: (packed.astype(np.int64) >> bits).astype(np.uint8) for name, bits in shifts}


def _is_numeric(column: Any) -> bool:
    return isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind in "biuf"
