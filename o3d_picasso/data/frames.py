"""Moves a scan into the frame that a network was trained in."""

from typing import Literal

import numpy as np
from jaxtyping import Float, Float64

from o3d_picasso.data.pose import Pose
from o3d_picasso.data.strays import without_strays
from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan

Frame = Literal["room", "centred", "shape"]
FLOOR_BAND = 0.05  # of the scan's height


def bounds(points: Float[np.ndarray, "N 3"]) -> Float64[np.ndarray, "2 3"]:
    """The lowest and highest corner, which a few outliers do not move."""
    skipped = len(points) // 200
    ranks = [skipped, len(points) - 1 - skipped]
    return np.column_stack([np.partition(column, ranks)[ranks] for column in points.T]).astype(
        float
    )


def extent(scan: Scan, pose: Pose | None = None) -> Float64[np.ndarray, "3"]:
    """The scan's size in metres, along x, y and z when it is upright. Strays do not count."""
    some = Scan(scan.points[scan.finite()][:: 1 + len(scan.points) // 20_000])
    pose = pose or Pose(scan.up or "z", scan.unit or 1.0)
    return np.ptp(bounds(pose.upright(without_strays(some)[0].points)), axis=0)


def in_frame(scan: Scan, frame: Frame) -> Float64[np.ndarray, "N 3"]:
    """A room is centred in x and y with its floor at z = 0; a shape is centred, with unit area."""
    points = scan.upright()
    if frame == "centred":
        points -= points.mean(0)
    elif frame == "room":
        low, high = bounds(points)
        points -= [*(low[:2] + high[:2]) / 2, low[2]]
    else:
        areas = np.linalg.norm(Scan(points, scan.faces).area_vectors(), axis=1)
        if not areas.sum() > 0:
            raise InputError(
                f"{scan.name} has no surface, which model.prepare.frame: shape measures"
            )
        points -= areas @ points[scan.triangles].mean(1) / areas.sum()
        points /= np.sqrt(areas.sum())
    return points


def is_inside_out(scan: Scan, frame: Frame) -> bool:
    """Whether a shape has a negative volume, or a room's floor faces down. `scan` is in `frame`."""
    if frame == "shape":
        return bool(np.linalg.det(scan.points[scan.triangles]).sum() < 0)
    if frame == "centred":
        return False
    heights = scan.points[:, 2]
    floor = np.abs(heights) <= FLOOR_BAND * bounds(scan.points)[1, 2]
    return bool(scan.area_vectors(floor[scan.triangles[:, 0]])[:, 2].sum() < 0)
