"""glTF, STL and OFF."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float32

from o3d_picasso.errors import InputError
from o3d_picasso.io.columns import fans, sample_texture, unit_colors
from o3d_picasso.io.scan import Scan

COMPRESSIONS = ("KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression")


def read_gltf(path: Path) -> Scan:
    """Every mesh and cloud in the scene, where its node puts it."""
    import trimesh  # slow to import

    with path.open("rb") as file:
        start = file.read(20)
        is_binary = start.startswith(b"glTF")
        text = (
            file.read(int.from_bytes(start[12:16], "little")) if is_binary else start + file.read()
        )
    if is_binary and path.stat().st_size < int.from_bytes(start[8:12], "little"):
        raise ValueError("it is shorter than its header says")
    if compressed := set(json.loads(text).get("extensionsRequired", ())) & set(COMPRESSIONS):
        raise InputError(f"{path} uses {compressed.pop()}: export it without compression")
    scene = trimesh.load_scene(path, process=False)
    points, faces, colors = [np.empty((0, 3))], [np.empty((0, 3), int)], []
    order = {name: number for number, name in enumerate(scene.geometry)}  # the file's
    placed = [scene.graph[node] for node in reversed(scene.graph.nodes_geometry)]
    for matrix, name in sorted(placed, key=lambda node: order[node[1]]):
        if isinstance(part := scene.geometry[name], trimesh.Trimesh | trimesh.PointCloud):
            triangles = getattr(part, "faces", faces[0]) + sum(map(len, points))
            faces.append(triangles[:, ::-1] if np.linalg.det(matrix) < 0 else triangles)
            points.append(part.vertices @ matrix[:3, :3].T + matrix[:3, 3])
            colors.append(_colors(part.visual, len(part.vertices)))
    scan = Scan(
        np.concatenate(points),
        np.concatenate(faces) if any(map(len, faces)) else None,
        up="y",
        unit=1.0,
    )
    if any(part is not None for part in colors):
        grey = (np.full(part.shape, 0.5) for part in points[1:])
        filled = [a if b is None else b for a, b in zip(grey, colors, strict=True)]
        scan.colors = np.concatenate(filled).astype(np.float32)
    return scan


def _colors(visual: Any, count: int) -> Float32[np.ndarray, "N 3"] | None:
    if visual.kind != "texture":
        given: Any = visual.vertex_colors if visual.kind == "vertex" else ()
        return unit_colors(given[:, :3]) if len(given) else None
    factors = []  # glTF multiplies whichever of these there are
    if (image := getattr(visual.material, "baseColorTexture", None)) and visual.uv is not None:
        factors.append(sample_texture(image, visual.uv))
    if "color" in visual.vertex_attributes:
        factors.append(unit_colors(np.asarray(visual.vertex_attributes["color"])[:, :3]))
    if (tint := getattr(visual.material, "baseColorFactor", None)) is not None:
        factors.append(np.tile(tint[:3] / 255, (count, 1)))
    return np.prod(factors, 0) if factors else None


def read_stl(path: Path) -> Scan:
    """Three vertices for each triangle, as the file has them."""
    content = path.read_bytes()
    count = int.from_bytes(content[80:84], "little")
    if 0 <= len(content) - 84 - 50 * count < 50:
        points = np.frombuffer(content, "(3,)<f4, (3, 3)<f4, <u2", count, 84)["f1"]
    elif re.search(rb"(?i)endsolid[^\n]*\s*\Z", content[-1000:]):
        from o3d_picasso.io.text import numbers

        points = numbers(b" ".join(re.findall(rb"(?im)^\s*vertex(.*)", content)))
    else:
        raise ValueError("it ends before its last triangle")
    return Scan(points.reshape(-1, 3).copy(), np.arange(points.size // 3).reshape(-1, 3))


def read_off(path: Path) -> Scan:
    from o3d_picasso.io.text import numbers, table

    content = re.sub(rb"#.*", b"", path.read_bytes())
    # ModelNet's files have no break between the keyword and the counts.
    if not (
        header := re.match(rb"(?:\xef\xbb\xbf)?\s*(?:ST)?(C?)(N?)OFF\s*(\d+)\s+(\d+).*", content)
    ):
        raise ValueError("it has no OFF header")
    lines = [line for line in content[header.end() :].splitlines() if line.strip()]
    count, total = int(header[3]), int(header[3]) + int(header[4])
    if len(lines) < total or not count:
        raise ValueError(f"{total} lines were promised, but {len(lines)} found")
    rows = table(b"\n".join(lines[:count]), len(lines[0].split())).T
    colors = unit_colors(rows[:, 3 + 3 * len(header[2]) :][:, :3]) if header[1] else None
    polygons = [line.split() for line in lines[count:total]]
    sides = np.array([int(words[0]) for words in polygons], int)
    corners = numbers(
        b" ".join(b" ".join(w[1 : 1 + n]) for w, n in zip(polygons, sides, strict=True))
    )
    if len(corners) != sides.sum():
        raise ValueError("a face lacks some of its corners")
    return Scan(rows[:, :3].copy(), corners[fans(sides)[0]] if polygons else None, colors)
