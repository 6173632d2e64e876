"""Wavefront OBJ. Other readers split, reorder or drop its vertices, which results must match."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Float, Float32, Int

from o3d_picasso.console import warn
from o3d_picasso.io.columns import unit_colors
from o3d_picasso.io.polygons import triangulate
from o3d_picasso.io.scan import Scan
from o3d_picasso.io.textures import beside, sample_file, vertex_colors

MAP_OPTION = re.compile(r"^(?:-\w+(?:\s+(?:on|off|[-+.\d]+)(?=\s))+\s+)*")


class Statements:
    """A file's lines, split into words."""

    def __init__(self, path: Path) -> None:
        text = re.sub(r"\\\n|#.*", " ", path.read_text("utf-8-sig", "replace"))
        lines = pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()
        self.words = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
        self.keywords = pc.list_element(self.words, 0)

    def find(self, keyword: str) -> tuple[Int[np.ndarray, "K"], Any]:
        """The numbers of the lines that start with `keyword`, and their other words."""
        lines = pc.indices_nonzero(pc.equal(self.keywords, keyword))
        return lines.to_numpy().astype(np.int64), pc.list_slice(self.words.take(lines), 1)

    def texts(self, keyword: str) -> dict[int, str]:
        lines, words = self.find(keyword)
        return dict(zip(lines.tolist(), map(" ".join, words.to_pylist()), strict=True))


def _lengths(lists: Any) -> Int[np.ndarray, "K"]:
    return pc.list_value_length(lists).to_numpy()


def _floats(lists: Any, start: int, stop: int) -> Float[np.ndarray, "K C"]:
    if (_lengths(lists) < stop).any():
        raise ValueError(f"a vertex has fewer than {stop} coordinates")
    values = pc.list_slice(lists, start, stop).flatten().cast(pa.float64())
    return values.to_numpy().reshape(-1, stop - start).copy()


def _indices(words: Any, lines: Int[np.ndarray, "K"], targets: Int[np.ndarray, "N"]) -> np.ndarray:
    """From 0. A negative index counts back from its own line."""
    given = words.cast(pa.int64()).to_numpy()
    return (
        given - 1
        if (given > 0).all()
        else np.where(given < 0, given + targets.searchsorted(lines), given - 1)
    )


def read_obj(path: Path) -> Scan:
    file = Statements(path)
    (vertex_lines, vertices), (face_lines, faces) = file.find("v"), file.find("f")
    sides = _lengths(faces)
    if (sides < 3).any():
        raise ValueError(
            f"the face on line {face_lines[sides.argmin()] + 1} has under three corners"
        )
    corners, lines = pc.split_pattern(faces.flatten(), "/"), face_lines.repeat(sides)
    index = _indices(pc.list_element(corners, 0), lines, vertex_lines)
    points = _floats(vertices, 0, 3)
    scan = Scan(points, triangulate(points, index, sides)[0] if len(sides) else None)
    if len(vertices) and _lengths(vertices).min() >= 6:
        scan.colors = unit_colors(_floats(vertices, 3, 6))
    elif len(sides) and (libraries := file.texts("mtllib").values()):
        try:
            materials = {k: v for name in libraries for k, v in _materials(path, name).items()}
            paints = _paints(path, file, materials, corners, lines)
        except OSError as error:
            warn(f"{path} is read without colours: {error}")
        else:
            if paints is not None:
                scan.colors = vertex_colors(index, paints, len(vertices))
    return scan


def _materials(path: Path, library: str) -> dict[str, str | list[float]]:
    """Each material's texture, named from the OBJ's folder, or else its colour."""
    place = beside(path, library)
    file, found = Statements(place), dict[str, str | list[float]]()
    names = file.texts("newmtl")
    for keyword in "Kd", "map_Kd":
        for line, text in file.texts(keyword).items():
            name = names[max(start for start in names if start < line)]
            if keyword == "map_Kd":
                folder = place.parent.relative_to(path.parent.resolve())
                found[name] = str(folder / MAP_OPTION.sub("", text).strip('"'))
            else:
                found[name] = [*map(float, text.split() * 3)][:3]
    return found


def _paints(
    path: Path,
    file: Statements,
    materials: dict[str, str | list[float]],
    corners: Any,
    lines: Int[np.ndarray, "K"],
) -> Float32[np.ndarray, "K 3"] | None:
    """The colour at each corner of each face, if any has a material."""
    used, (uv_lines, uvs) = file.texts("usemtl"), file.find("vt")
    names = np.array(["", *used.values()])
    if not (present := set(used.values()) & set(materials)):
        return None
    span, paints = np.searchsorted(list(used), lines), np.full((len(lines), 3), 0.5, np.float32)
    for name in present:
        own, material = (names == name)[span], materials[name]
        if not isinstance(material, str):
            paints[own] = material
            continue
        own &= _lengths(corners) > 1
        words = pc.list_element(corners.filter(own), 1)
        own[own] = mapped = pc.not_equal(words, "").to_numpy(zero_copy_only=False)
        uv = _floats(uvs.take(_indices(words.filter(mapped), lines[own], uv_lines)), 0, 2)
        paints[own] = sample_file(beside(path, material), uv)
    return paints
