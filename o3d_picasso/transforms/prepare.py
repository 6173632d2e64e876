"""What is done to a scan once: welding, voxelising, and moving it into the network's frame."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from jaxtyping import Float, Int, Int32
from pydantic import NonNegativeFloat, PositiveFloat

from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan
from o3d_picasso.io.scan import numbered


@dataclass(frozen=True)
class Preparation:
    frame: Literal["room", "centred", "shape"] = "room"
    scale: PositiveFloat = 1.0
    voxel_size: NonNegativeFloat = 0.0  # in the frame's units; 0 welds equal positions only


@dataclass(eq=False)
class Prepared:
    """What the network sees of a scan, and how its answers get back to the original."""

    scan: Scan
    source: Int32[np.ndarray, "N"]  # each original vertex's prepared one, or -1 if it is not finite
    facing: Float[np.ndarray, "3"]  # the side from which the objects were scanned, as a unit vector


def prepare(scan: Scan, settings: Preparation) -> Prepared:
    finite = np.isfinite(scan.points).all(1)
    if not finite.any():
        raise InputError(f"{scan.name} has no vertex with finite coordinates")
    if scan.colors is not None and not np.isfinite(scan.colors[finite]).all():
        raise InputError(f"{scan.name} has colours that are not finite")
    source = np.full(len(finite), -1, np.int32)
    scan = scan.select(finite)
    scan.instances = scan.distinct_instances()
    scan.superpoints = None if scan.superpoints is None else numbered(scan.superpoints)
    points = _in_frame(scan, settings.frame) * settings.scale
    cells = np.floor(points / settings.voxel_size) if settings.voxel_size else scan.points
    scan, source[finite] = merge_vertices(replace(scan, points=points.astype(np.float32)), cells)
    if settings.frame == "shape" and np.linalg.det(scan.points[scan.triangles]).sum() < 0:
        scan.faces = scan.triangles[:, ::-1].copy()  # a negative volume: it was wound inside out
    return Prepared(scan, source, _facing(scan))


def _facing(scan: Scan) -> Float[np.ndarray, "3"]:
    """The objects' mean normal; straight up where that is unknown, or points down."""
    faces = (
        scan.triangles[:0]
        if scan.instances is None
        else scan.triangles[scan.instances[scan.triangles[:, 0]] >= 0]
    )
    a, b, c = scan.points[faces.T]
    total = np.cross(b - a, c - a).sum(0, dtype=np.float64)
    return total / np.linalg.norm(total) if total[2] > 0 else np.array([0.0, 0.0, 1.0])


def _in_frame(scan: Scan, frame: str) -> Float[np.ndarray, "N 3"]:
    """A room is centred in x and y with its floor at z = 0; a shape is centred, with unit area."""
    points = scan.points.astype(np.float64)
    if frame == "centred":
        return points - points.mean(0)
    if frame == "room":
        low, high = np.quantile(points, [0.005, 0.995], axis=0)  # outliers must not move the floor
        return points - [*(low[:2] + high[:2]) / 2, low[2]]
    a, b, c = points[scan.triangles.T]
    areas = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2
    if not areas.sum() > 0:
        raise InputError(f"{scan.name} has no surface, which model.prepare.frame: shape measures")
    return (points - areas @ (a + b + c) / (3 * areas.sum())) / np.sqrt(areas.sum())


def merge_vertices(scan: Scan, cells: np.ndarray) -> tuple[Scan, Int32[np.ndarray, "N"]]:
    """Averages the vertices whose rows of `cells` are equal. Mixed labels become -1."""
    order = np.lexsort(cells.T)
    starts = np.r_[True, (cells[order[1:]] != cells[order[:-1]]).any(1)]
    if starts.all():
        return scan, np.arange(len(order), dtype=np.int32)
    # Cells keep the order of their first vertices, and with it the file's locality.
    leader = np.empty_like(order)
    leader[order] = order[starts][starts.cumsum() - 1]
    leads = leader == np.arange(len(order))
    index = (leads.cumsum(dtype=np.int32) - 1)[leader]
    merged = scan.take(np.flatnonzero(leads), index)
    merged.points = _means(scan.points, index)
    if scan.colors is not None:
        merged.colors = _means(scan.colors, index)
    for fine, coarse in (scan.labels, merged.labels), (scan.instances, merged.instances):
        if fine is not None and coarse is not None:
            np.maximum.at(coarse, index, fine)
            coarse[index[(fine >= 0) & (fine != coarse[index])]] = -1
    return merged, index


def _means(
    values: Float[np.ndarray, "N C"], index: Int[np.ndarray, "N"]
) -> Float[np.ndarray, "K C"]:
    sums = np.column_stack([np.bincount(index, column) for column in values.T])
    return (sums / np.bincount(index)[:, None]).astype(np.float32)
