"""STL and OFF."""

import re
from pathlib import Path

import numpy as np

from o3d_picasso.io.columns import unit_colors
from o3d_picasso.io.polygons import triangulate
from o3d_picasso.io.scan import Scan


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
    """With or without colours and normals."""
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
    faces = triangulate(rows[:, :3], corners, sides)[0] if polygons else None
    return Scan(rows[:, :3].copy(), faces, colors)
