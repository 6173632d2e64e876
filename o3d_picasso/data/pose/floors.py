"""Floors, among surfels that have z up."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from o3d_picasso.data.pose.surfels import Surfels

BINS = 100
AMPLE = 0.15  # of the surface: a plane that is larger still is no likelier to be the floor
BENEATH = 1.5  # how much the surface below a plane counts against it
OVERHUNG = 0.2  # the least share of a floor over which something is seen
COVERED = 0.45  # the least share of a ceiling over which the next floor is seen

# Metres.
THICKNESS = 0.06  # of a scanned plane, either way
LOWEST_STOREY = 1.95
SLAB, VOID = 0.6, 1.3  # the most from a ceiling to the next floor, and from a suspended ceiling
COLUMN = 0.5


def span(values: Float[np.ndarray, "S"], share: float) -> Float[np.ndarray, "2"]:
    """The least and the greatest value, once that `share` is dropped at each end."""
    skipped = int(share * len(values))
    return np.sort(values)[[skipped, -1 - skipped]]  # several times as fast as np.quantile


def lowest_plane(heights: Float[np.ndarray, "S"], is_level: Bool[np.ndarray, "S"]) -> float:
    """The height of a level plane with little but reflections under it, or else the lowest height."""
    low, high = span(heights, 0.003)
    bins = ((heights - low) * ((BINS - 1) / (high - low + 1e-30))).clip(0, BINS - 1).astype(int)
    planes = np.convolve(np.bincount(bins[is_level], minlength=BINS), np.ones(3), "same")
    below = np.append(np.zeros(3), np.bincount(bins, minlength=BINS).cumsum()[:-3])
    merit = np.minimum(planes, AMPLE * len(heights)) + 0.01 * planes - BENEATH * below
    on_it = is_level & (np.abs(bins - merit.argmax()) <= 1)
    return float(np.median(heights[on_it]) if on_it.sum() > 0.002 * len(heights) else low)


def floor_normal(surfels: Surfels) -> Float[np.ndarray, "3"]:
    """Of the plane that fits the lowest floor. It stays near z where little of that is seen."""
    points, is_level = surfels.points, surfels.is_level
    heights, slope = points[:, 2] - lowest_plane(points[:, 2], is_level), np.zeros(2)
    for _ in range(3):
        if (on_floor := is_level & (np.abs(heights) < THICKNESS)).sum() < 30:
            break
        centred = points - points[on_floor].mean(0)
        plan, rise = centred[on_floor, :2], centred[on_floor, 2]
        slope = np.linalg.solve(plan.T @ plan + 3 * np.eye(2), plan.T @ rise)
        heights = centred[:, 2] - centred[:, :2] @ slope
    return np.append(-slope, 1) / np.sqrt(1 + slope @ slope)


def flatness(surfels: Surfels) -> int:
    """How many pairs of level surfels lie at one height. `surfels` are in metres."""
    levels = np.sort(surfels.points[surfels.is_level, 2])
    return int((levels.searchsorted(levels + THICKNESS / 2) - np.arange(len(levels))).sum())


class Plane(NamedTuple):
    height: float
    columns: Int[np.ndarray, "K"]  # of the plan, one for each of its surfels


def find_floors(surfels: Surfels) -> list[float]:
    """The height of each storey's floor, from the lowest up. `surfels` are in metres."""
    heights, is_level = surfels.points[:, 2], surfels.is_level
    columns = np.floor(surfels.points[:, :2] / COLUMN).astype(np.int64) @ [1 << 32, 1]
    floors = [lowest_plane(heights, is_level)]
    planes = _large_planes(heights[is_level], columns[is_level], floors[0])
    for plane in planes:
        above = heights - plane.height
        # Things rise from a floor to head height, and over a ceiling there is nothing.
        standing = np.histogram(above[~is_level], [0.1, 0.5, 1.0, 1.5])[0].min()
        if (
            plane.height > floors[-1] + LOWEST_STOREY
            and standing > 0.05 * len(plane.columns)
            and np.isin(plane.columns, columns[above > 0.25]).mean() > OVERHUNG
            and not any(_is_ceiling_under(plane, other) for other in planes)
        ):
            floors.append(plane.height)
    return floors


def _large_planes(
    heights: Float[np.ndarray, "L"], columns: Int[np.ndarray, "L"], ground: float
) -> list[Plane]:
    """Among level surfels, from the lowest up: those large enough for a floor or a ceiling."""
    levels = np.sort(heights)
    areas = levels.searchsorted(levels + THICKNESS) - levels.searchsorted(levels - THICKNESS)
    ground_area = (np.abs(levels - ground) < THICKNESS).sum()
    least, planes = max(0.2 * ground_area, 0.1 * areas.max(initial=0), 20), []
    while areas.max(initial=0) > least:
        height = float(levels[areas.argmax()])
        planes.append(Plane(height, columns[np.abs(heights - height) < THICKNESS]))
        areas[np.abs(levels - height) < 2 * THICKNESS] = 0
    return sorted(planes, key=lambda plane: plane.height)


def _is_ceiling_under(plane: Plane, other: Plane) -> bool:
    """A ceiling lies under the next floor. Little of a floor is seen under beds and tables."""
    gap, ratio = other.height - plane.height, len(other.columns) / len(plane.columns)
    is_near = 0 < gap < SLAB or (0 < gap < VOID and ratio > 0.8)
    return is_near and bool(np.isin(plane.columns, other.columns).mean() > COVERED)
