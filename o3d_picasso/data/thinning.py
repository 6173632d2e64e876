"""Thins a scan to a number of vertices."""

from dataclasses import replace

import numpy as np
from jaxtyping import Int32

from o3d_picasso.data.frames import bounds
from o3d_picasso.data.resample import merge_vertices
from o3d_picasso.io import Scan


def thinned(scan: Scan, most: int, spacing: float = 0.0) -> tuple[Scan, Int32[np.ndarray, "N"]]:
    """At most `most` vertices, averaged in cells of at least `spacing`; and where each vertex went.

    `scan` is finite and near the origin.
    """
    scan = replace(scan, points=scan.points.astype(np.float32), attributes={})
    index = np.arange(len(scan.points), dtype=np.int32)
    if len(index) > most:  # a first guess, from the area of the box around it
        x, y, z = np.ptp(bounds(scan.points[:: 1 + len(index) // 20_000]), axis=0)
        spacing = max(spacing, np.sqrt((x * y + y * z + z * x) / most / 2), 1e-6)
    while spacing:
        scan, merged = merge_vertices(scan, np.floor(scan.points / np.float32(spacing)))
        index, excess = merged.take(index), len(scan.points) / most
        spacing *= 1.05 * np.sqrt(excess) if excess > 1 else 0
    return scan, index
