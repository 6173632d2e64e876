"""E57, in which laser scanners deliver their stations."""

from pathlib import Path
from typing import Any

import numpy as np

from o3d_picasso.errors import InputError
from o3d_picasso.io.columns import RGB, from_columns
from o3d_picasso.io.scan import MAX_VERTICES, Scan

COLORS = dict(zip(RGB, ("colorRed", "colorGreen", "colorBlue"), strict=True))


def read_e57(path: Path) -> Scan:
    """Every station's valid points, placed by its pose. The attribute `station` numbers them."""
    try:
        from pye57 import ScanHeader, libe57
    except ImportError:
        raise InputError(f"{path}: E57 files need pip install pye57") from None
    try:
        file = libe57.ImageFile(str(path), "r")
        try:
            headers = [ScanHeader(node) for node in file.root()["data3D"]]
            if sum(header.point_count for header in headers) > MAX_VERTICES:
                raise InputError(f"{path} is past the limit of {MAX_VERTICES:,} vertices")
            stations = [_station(file, header) for header in headers if header.point_count]
        finally:
            file.close()
    except libe57.E57Exception as error:
        raise ValueError(str(error).strip().splitlines()[0]) from None
    for number, station in enumerate(stations):
        station["station"] = np.full(len(station["x"]), number, np.int32)
    columns = {
        name: np.concatenate(
            [
                each.get(name, np.full(len(each["x"]), 0.5 if name in RGB else np.nan))
                for each in stations
            ]
        )
        for name in {name: None for station in stations for name in station}
    }
    return from_columns(columns, unit=1.0) if stations else Scan(np.empty((0, 3)))


def _station(file: Any, header: Any) -> dict[str, np.ndarray]:
    fields = _fields(file, header)
    if "cartesianX" in fields:
        points = np.column_stack([fields.pop(f"cartesian{axis}") for axis in "XYZ"])
        invalid = fields.get("cartesianInvalidState")
    else:
        reach, turn, rise = (fields[f"spherical{key}"] for key in ("Range", "Azimuth", "Elevation"))
        level = reach * np.cos(rise)
        points = np.column_stack([level * np.cos(turn), level * np.sin(turn), reach * np.sin(rise)])
        invalid = fields.get("sphericalInvalidState")
    columns = dict(zip("xyz", _placed(points, header.node).T, strict=True))
    if "colorRed" in fields:
        for name, key in COLORS.items():
            limit, values = f"colorLimits/{key}Maximum", fields.pop(key)
            top = _value(header.node, limit, 0) or (65535 if values.max() > 255 else 255)
            columns[name] = (values / top).clip(0, 1).astype(np.float32)
    for key, values in fields.items():
        if not key.startswith(("cartesian", "spherical", "is")):
            columns[key.rpartition(":")[2].lower()] = values
    valid = slice(None) if invalid is None else invalid == 0
    return {name: column[valid] for name, column in columns.items()}


def _fields(file: Any, header: Any) -> dict[str, np.ndarray]:
    """As doubles, since pye57's own buffers hold neither 16-bit colours nor further fields."""
    from pye57 import libe57

    prototype, count = libe57.StructureNode(header.points.prototype()), header.point_count
    numeric = libe57.FloatNode, libe57.IntegerNode, libe57.ScaledIntegerNode
    keys = [key for key in header.point_fields if isinstance(prototype[key], numeric)]
    fields, buffers = {key: np.empty(count) for key in keys}, libe57.VectorSourceDestBuffer()
    for key, values in fields.items():
        buffers.append(libe57.SourceDestBuffer(file, key, values, count, True, True))
    reader = header.points.reader(buffers)
    found = reader.read()
    reader.close()
    if found != count:
        raise ValueError(f"{count} points were promised, but {found} found")
    return fields


def _placed(points: np.ndarray, station: Any) -> np.ndarray:
    from scipy.spatial.transform import Rotation

    turn = [_value(station, f"pose/rotation/{part}", 0) for part in "xyzw"]
    shift = [_value(station, f"pose/translation/{axis}", 0) for axis in "xyz"]
    return (Rotation.from_quat(turn).apply(points) if any(turn) else points) + shift


def _value(node: Any, key: str, default: float) -> float:
    if not node.isDefined(key):
        return default
    for part in key.split("/"):
        node = node[part]
    return node.scaledValue() if hasattr(node, "scaledValue") else node.value()
