"""Polygons and strips, as triangles."""

import numpy as np
from jaxtyping import Float, Int


def triangulate(
    points: Float[np.ndarray, "N 3"], corners: Int[np.ndarray, "K"], sides: Int[np.ndarray, "P"]
) -> tuple[Int[np.ndarray, "M 3"], Int[np.ndarray, "M"]]:
    """Triangles that cover the polygons, and the polygon of each.

    `corners` lists the polygons' vertices end to end, and `sides` says how many each has.
    """
    if (sides == 3).all():
        return corners.reshape(-1, 3), np.arange(len(sides))
    sides = sides.astype(np.int64)
    starts, counts = sides.cumsum() - sides, (sides - 2).clip(min=0)
    polygon, rows = np.repeat(np.arange(len(sides)), counts), counts.cumsum() - counts
    second = starts[polygon] + 1 + np.arange(len(polygon)) - rows[polygon]
    triangles = corners[np.column_stack([starts[polygon], second, second + 1])]

    # That is a fan from each first corner. Where a fan folds back on itself, it leaves its polygon.
    a, b, c = (points.take(corner.astype(np.intp), 0, mode="clip") for corner in triangles.T)
    areas = np.cross(b - a, c - a)
    normals = np.column_stack([np.bincount(polygon, axis, len(sides)) for axis in areas.T])
    kept = np.ones(len(triangles), bool)
    for each in np.unique(polygon[(areas * normals[polygon]).sum(1) < 0]):
        ring = corners[starts[each] :][: sides[each]]
        ears = ring[_ears(points.take(ring.astype(np.intp), 0, mode="clip"), normals[each])]
        triangles[rows[each] :][: len(ears)] = ears
        kept[rows[each] + len(ears) : rows[each] + counts[each]] = False
    return triangles[kept], polygon[kept]


def _ears(ring: Float[np.ndarray, "K 3"], normal: Float[np.ndarray, "3"]) -> Int[np.ndarray, "T 3"]:
    """A concave polygon's triangles, wound as it is."""
    from mapbox_earcut import triangulate_float64

    axis = np.abs(normal).argmax()
    flat = np.ascontiguousarray((ring - ring[0])[:, [axis - 2, axis - 1]], float)
    ears = triangulate_float64(flat, np.array([len(ring)], np.uint32)).reshape(-1, 3)
    turn = np.linalg.det(flat[ears[:, 1:]] - flat[ears[:, :1]]).sum()
    return ears if turn * normal[axis] > 0 else ears[:, ::-1]


def unstrip(corners: Int[np.ndarray, "K"], lengths: Int[np.ndarray, "S"]) -> Int[np.ndarray, "M 3"]:
    """The triangles of strips that are listed end to end. A corner of -1 also starts a new strip."""
    corners = np.insert(corners.astype(np.int64), lengths.cumsum(dtype=np.int64), -1)
    places = np.arange(len(corners))
    is_odd = (places - np.maximum.accumulate(np.where(corners < 0, places, -1)) - 1)[:-2] % 2 == 1
    a, b, c = corners[:-2], corners[1:-1], corners[2:]
    triangles = np.column_stack([np.where(is_odd, b, a), np.where(is_odd, a, b), c])
    return triangles[(triangles >= 0).all(1) & (a != b) & (b != c) & (a != c)]
