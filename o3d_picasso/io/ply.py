"""Reads PLY files with `label`, `instance`, `confidence` and `superpoint` properties.

The permissively licensed readers drop such properties, or refuse binary polygons of mixed sizes.
"""

import re
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from o3d_picasso.console import warn
from o3d_picasso.io.columns import from_columns, ids, ids_by_another_name, named
from o3d_picasso.io.comments import from_comments, is_ours
from o3d_picasso.io.files import start_of
from o3d_picasso.io.ply_writer import PLY_TYPES
from o3d_picasso.io.polygons import triangulate, unstrip
from o3d_picasso.io.scan import Scan

UV_NAMES = (("s", "t"), ("u", "v"), ("texture_u", "texture_v"), ("texture_s", "texture_t"))
CODES = {name: code for code, name in PLY_TYPES.items()}  # other names, such as int32, are NumPy's
ORDERS: dict[str, Any] = {"binary_little_endian": "<", "binary_big_endian": ">", "ascii": "="}


class Property(NamedTuple):
    name: str
    declared: np.dtype
    stored: np.dtype
    length: np.dtype | None  # as stored, if it is a list


def read_ply(path: Path) -> Scan:
    """ASCII or binary, with polygons or triangle strips."""
    content = path.read_bytes()
    end = re.search(rb"(?m)^[ \t]*end_header[ \t]*\r?\n", content[:1_000_000])
    if not end or not content[:20].lstrip(b"\xef\xbb\xbf \r\n").lower().startswith(b"ply"):
        raise ValueError("it has no PLY header")
    header, body = content[: end.start()].decode(errors="replace"), memoryview(content)[end.end() :]
    is_text, layout = _layout(header)
    if is_text:  # once parsed, it is a binary file in which everything is a double
        from o3d_picasso.io.text import numbers

        body = memoryview(numbers(bytes(body)).tobytes())
    elements, at = {}, 0
    for name, count, properties in layout:
        elements[name], at = _element(body, at, count, properties) if count else ({}, at)
    if at < len(body) and (is_text or bytes(body[at:]).strip(b"\0 \t\r\n")):
        raise ValueError("it has more values than its header declares")

    vertex, face = elements.get("vertex", {}), elements.get("face", {})
    scan = from_columns(vertex, **from_comments(_comments(header), _has_confidences(header)))
    if face:
        sides, corners = face.get("vertex_indices") or face["vertex_index"]
        faces, polygon = triangulate(scan.points, corners.ravel(), sides)
        labels = named(face, "label")
        labels = ids_by_another_name(face, "label") if labels is None else ids(labels)
        scan = replace(scan, faces=faces, face_labels=None if labels is None else labels[polygon])
    elif strips := elements.get("tristrips"):
        lengths, corners = strips["vertex_indices"]
        scan = replace(scan, faces=unstrip(corners.ravel(), lengths))
    # MeshLab saves plain white vertices beside a texture.
    names = re.findall(r"(?im)^comment\s+TextureFile\s+(.+)", header)
    if names and (scan.colors is None or (scan.colors == scan.colors[:1]).all()):
        try:
            _apply_textures(scan, face, path, names)
        except OSError as error:
            warn(f"{path} is read without its texture: {error}")
    return scan


def _apply_textures(scan: Scan, face: dict[str, Any], path: Path, names: list[str]) -> None:
    """Colours the vertices by the texture coordinates of their faces, or else by their own."""
    from o3d_picasso.io.textures import beside, sample_file, vertex_colors

    if "texcoord" in face:
        sides, corners = face.get("vertex_indices") or face["vertex_index"]
        is_mapped = face["texcoord"][0] > 0
        corners = corners.ravel()[is_mapped.repeat(sides)].astype(np.intp)
        images = face.get("texnumber", np.zeros(len(sides)))[is_mapped].repeat(sides[is_mapped])
        uv, colors = face["texcoord"][1].reshape(-1, 2), np.full((len(corners), 3), 0.5)
        for number, name in enumerate(names):
            colors[images == number] = sample_file(beside(path, name), uv[images == number])
        scan.colors = vertex_colors(corners, colors, len(scan.points))
    elif pair := next((pair for pair in UV_NAMES if set(pair) <= set(scan.attributes)), None):
        uv = np.column_stack([scan.attributes[name] for name in pair])
        scan.colors = sample_file(beside(path, names[0]), uv)


def is_prediction(path: Path) -> bool:
    """Whether `write_scan` wrote it, with confidences."""
    header = start_of(path).partition(b"end_header")[0].decode(errors="replace")
    return is_ours(_comments(header)) and _has_confidences(header)


def _layout(header: str) -> tuple[bool, list[tuple[str, int, list[Property]]]]:
    """Whether the body is text, and each element's name, count and properties."""
    order: Any = None
    layout = []
    for keyword, *words in filter(None, map(str.split, header.lower().splitlines())):
        if keyword == "format":
            order = ORDERS[words[0]]
        elif keyword == "element":
            layout.append((words[0], int(words[1]), list[Property]()))
        elif keyword == "property":
            is_list = words[0] == "list"
            kinds = [
                np.dtype(CODES.get(word, word)) for word in (words[1:3] if is_list else words[:1])
            ]
            stored = [
                np.dtype("f8") if order == "=" else kind.newbyteorder(order) for kind in kinds
            ]
            name = "_".join(words[3 if is_list else 1 :])
            layout[-1][2].append(
                Property(name, kinds[-1], stored[-1], stored[0] if is_list else None)
            )
    return order == "=", layout


def _element(
    body: memoryview, at: int, count: int, properties: list[Property]
) -> tuple[dict[str, Any], int]:
    """Each property's column, or a list's lengths and values; and where the element ends."""
    least = sum((each.length or each.stored).itemsize for each in properties)
    if not 0 <= count * least <= len(body) - at:
        raise ValueError(f"{count} entries were promised, but the file ends before them")
    # Usually every row is laid out like the first.
    fields: list[Any] = []
    (sizes,), _ = _walk(body, at, 1, properties)
    for number, (each, size) in enumerate(zip(properties, sizes[:, 1], strict=True)):
        fields += [(f"n{number}", each.length)] if each.length else []
        fields.append((f"v{number}", each.stored, (size,) if each.length else ()))
    rows = np.frombuffer(
        body, fields, min(count, (len(body) - at) // np.dtype(fields).itemsize), at
    )
    lengths = {i: rows[f"n{i}"] for i, each in enumerate(properties) if each.length}
    if len(rows) == count and all((column == column[0]).all() for column in lengths.values()):
        values, at = [rows[f"v{i}"] for i in range(len(properties))], at + rows.nbytes
    else:
        spans, at = _walk(body, at, count, properties)
        lengths = {i: spans[:, i, 1] for i in lengths}
        values = [_gather(body, spans[:, i], each.stored) for i, each in enumerate(properties)]
    columns = {}
    for i, (each, column) in enumerate(zip(properties, values, strict=True)):
        if each.stored.kind == "f" and (each.declared.kind == "f" or (column % 1 == 0).all()):
            # Text may hold survey coordinates that its declared floats cannot.
            wide = each.stored.itemsize == 8 and (np.abs(column) > 1e3).any()
            column = column.astype(
                np.int64 if each.declared.kind != "f" else "f8" if wide else each.declared
            )
        columns[each.name] = (lengths[i].astype(np.int64), column) if each.length else column
    return columns, at


def _walk(
    body: memoryview, at: int, count: int, properties: list[Property]
) -> tuple[np.ndarray, int]:
    """Where each property of each row starts and how many values it has, as [count, properties, 2]."""
    steps = [
        (
            each.length and struct.Struct(each.length.str[0].replace("|", "=") + each.length.char),
            each.stored.itemsize,
        )
        for each in properties
    ]
    spans: list[int] = []
    for length, itemsize in steps * count:
        size = 1
        if length:
            size, at = int(length.unpack_from(body, at)[0]), at + length.size
        spans += at, size
        at += size * itemsize
        if size < 0 or at > len(body):
            raise ValueError("a list runs past the end of the file")
    return np.array(spans).reshape(count, -1, 2), at


def _gather(body: memoryview, spans: np.ndarray, kind: np.dtype) -> np.ndarray:
    starts, sizes = spans[:, 0], spans[:, 1] * kind.itemsize
    places = np.repeat(starts - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())
    return np.frombuffer(body, np.uint8)[places].view(kind)


def _comments(header: str) -> str:
    return "\n".join(re.findall(r"(?m)^comment (.*)", header))


def _has_confidences(header: str) -> bool:
    return bool(re.search(r"(?m)^property \w+ confidence\s*$", header))
