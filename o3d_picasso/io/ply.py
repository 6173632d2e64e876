"""PLY files with `label`, `instance` and `superpoint` properties."""

import io
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float32, Int

from o3d_picasso.errors import InputError
from o3d_picasso.io.files import replacing
from o3d_picasso.io.scan import Scan

RGB = ("red", "green", "blue")
PLY_TYPES = {"f4": "float", "f8": "double", "u1": "uchar", "i4": "int"}

Columns = dict[str, np.ndarray]


def read_scan(path: str | Path) -> Scan:
    """Reads a PLY mesh or cloud, keeping its vertices' order. Polygons become fans of triangles."""
    from trimesh.exchange.ply import load_ply  # slow to import

    path = Path(path)
    if path.suffix.lower() != ".ply":
        raise InputError(f"{path}: only PLY files can be read")
    try:
        content = _without_blank_lines(path.read_bytes())
        header = content[: content.index(b"end_header")].decode(errors="replace")
        file, declared = (
            io.BytesIO(content),
            re.findall(r"^element\s+(\S+)\s+[1-9]", header, re.MULTILINE),
        )
        elements = load_ply(file, fix_texture=False, skip_materials=True)["metadata"]["_ply_raw"]
        if set(declared) - set(elements):
            raise ValueError("an element is missing")
        vertex, face = (_columns(elements.get(name)) for name in ("vertex", "face"))
        points = np.column_stack([vertex[axis] for axis in "xyz"]) if vertex else None
        faces, polygon = _triangulate(face) if face else (None, None)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except Exception as error:  # the parser raises whatever a damaged file leads it into
        raise InputError(
            f"{path} is truncated, is not PLY, or is binary with mixed polygon sizes: {error!r}"
        ) from None
    if points is None:
        raise InputError(f"{path} has no vertices")
    face_labels = _property(face, "label")
    return Scan(
        points=points.astype(points.dtype.newbyteorder("=")),
        faces=faces,
        colors=_colors(vertex),
        labels=_property(vertex, "label"),
        face_labels=None if face_labels is None else face_labels[polygon],
        instances=_property(vertex, "instance"),
        superpoints=_property(vertex, "superpoint"),
        name=str(path),
    )


def _without_blank_lines(content: bytes) -> bytes:
    """The parser takes each line of a header or of an ASCII body for an entry."""
    end = content.index(b"end_header")
    end = len(content) if re.search(rb"format\s+ascii", content[:end]) else end
    return re.sub(rb"\n\s*\n", b"\n", content[:end]) + content[end:]


def _columns(element: Mapping[str, Any] | None) -> Columns:
    """An element's properties by lower-case name, each with one row for each of its entries."""
    if not element or not element["length"]:
        return {}
    columns = {}
    for name, kind in element["properties"].items():
        column = element["data"][name]
        if column.dtype.names:  # a binary list: its length, then its items
            if (column["f0"] != column["f0"][0]).any():
                raise ValueError("binary faces must all have the same number of corners")
            column = column["f1"]
        if column.dtype != object:
            column = column.reshape(element["length"], -1) if "," in kind else column.ravel()
        elif "," not in kind:
            raise ValueError(f"some entries lack their {name}")
        if len(column) != element["length"]:
            raise ValueError(f"{element['length']} entries were promised, but {len(column)} found")
        columns[name.lower()] = column
    return columns


def _property(columns: Columns, name: str) -> np.ndarray | None:
    """CloudCompare saves a property with the prefix `scalar_`."""
    return next(
        (columns[key] for key in (name, f"{name}s", f"scalar_{name}") if key in columns), None
    )


def _triangulate(face: Columns) -> tuple[Int[np.ndarray, "M 3"], Int[np.ndarray, "M"]]:
    """The triangles, and the polygon that each came from."""
    polygons = face["vertex_indices"] if "vertex_indices" in face else face["vertex_index"]
    if polygons.dtype == object:
        sides, corners = np.array([len(p) for p in polygons]), np.concatenate(list(polygons))
    elif polygons.shape[1] == 3:
        return polygons, np.arange(len(polygons))
    else:
        sides, corners = np.full(len(polygons), polygons.shape[1]), polygons.ravel()
    if sides.min() < 3:
        raise ValueError("a face has fewer than three corners")
    polygon = np.repeat(np.arange(len(sides)), sides - 2)
    first = (sides.cumsum() - sides)[polygon]
    second = np.arange(len(polygon)) + 2 * polygon + 1
    return corners[np.column_stack([first, second, second + 1])], polygon


def _colors(vertex: Columns) -> Float32[np.ndarray, "N 3"] | None:
    if not all(name in vertex for name in RGB):
        return None
    colors = np.column_stack([vertex[name] for name in RGB])
    if colors.dtype.kind == "f" and not (colors > 1).any():
        return colors.astype(np.float32)
    return colors.astype(np.float32) / (65535 if (colors > 255).any() else 255)


def write_scan(path: str | Path, scan: Scan, class_names: Sequence[str] = ()) -> None:
    """Writes a binary PLY, with each class name as a JSON string in a header comment."""
    vertex = dict(zip("xyz", scan.points.T, strict=True))
    if scan.colors is not None:
        vertex |= zip(RGB, (scan.colors.T.clip(0, 1) * 255).round().astype(np.uint8), strict=True)
    for name, column in (
        ("label", scan.labels),
        ("instance", scan.instances),
        ("superpoint", scan.superpoints),
    ):
        if column is not None:
            vertex[name] = column
    elements = {"vertex": vertex}
    if scan.faces is not None:
        labels = {} if scan.face_labels is None else {"label": scan.face_labels}
        elements["face"] = {"vertex_indices": scan.faces, **labels}

    header = ["ply", "format binary_little_endian 1.0"]
    # Readers look for the header's end in any line, so the word must not appear in a name.
    quoted = (json.dumps(name).replace("end_header", "end\\u005fheader") for name in class_names)
    header += [f"comment class {label} {name}" for label, name in enumerate(quoted)]
    blocks = []
    for element, columns in elements.items():
        rows = len(next(iter(columns.values())))
        header.append(f"element {element} {rows}")
        fields = {}
        for name, column in columns.items():
            if column.ndim == 2:
                fields["corners"] = np.full(rows, 3, np.uint8)
            listed = "list uchar " * (column.ndim == 2)
            header.append(f"property {listed}{PLY_TYPES[column.dtype.str[1:]]} {name}")
            fields[name] = column
        layout = [(name, f"<{c.dtype.str[1:]}", c.shape[1:]) for name, c in fields.items()]
        blocks.append(np.rec.fromarrays(list(fields.values()), dtype=layout))
    with replacing(Path(path)) as file:
        file.write("\n".join([*header, "end_header\n"]).encode("ascii"))
        file.writelines(block.tobytes() for block in blocks)
