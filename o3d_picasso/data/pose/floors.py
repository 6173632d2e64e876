"""Floors, among surfels that have z up."""

import numpy as np
from jaxtyping import Bool, Float, Int

from o3d_picasso.data.pose.surfels import Surfels

BINS = 100
AMPLE = 0.15  # of the surface: a plane that is larger still is no likelier to be the floor
BENEATH = 1.5  # how much the surface below a plane counts against it
COVERED = 0.45  # the least share of a ceiling over which the next floor is seen

# Metres.
THICKNESS = 0.06  # of a scanned plane, either way
LOWEST_STOREY = 1.95
SLAB = 0.6  # the most between a ceiling and the next floor, unless there is a void between them
COLUMN = 0.5


def lowest_plane(heights: Float[np.ndarray, "S"], is_level: Bool[np.ndarray, "S"]) -> float:
    """The height of a level plane with little but reflections under it, or else the lowest height."""
    low, high = np.quantile(heights, [0.003, 0.997])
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


def find_floors(surfels: Surfels) -> list[float]:
    """The height of each storey's floor, from the lowest up. `surfels` are in metres."""
    heights, is_level = surfels.points[:, 2], surfels.is_level
    levels = np.sort(heights[is_level])
    areas = levels.searchsorted(levels + THICKNESS) - levels.searchsorted(levels - THICKNESS)
    floors = [lowest_plane(heights, is_level)]
    ground = areas[np.abs(levels - floors[0]) < THICKNESS].max(initial=0)
    is_large = areas > max(0.2 * ground, 0.1 * areas.max(initial=0), 20)
    columns = np.floor(surfels.points[:, :2] / COLUMN).astype(np.int64) @ [1 << 32, 1]

    def largest(low: float, high: float) -> float | None:
        inside = is_large & (levels > low) & (levels <= high)
        return float(levels[inside][areas[inside].argmax()]) if inside.any() else None

    def footprint(height: float) -> Int[np.ndarray, "K"]:
        return columns[is_level & (np.abs(heights - height) < THICKNESS)]

    low = floors[0] + LOWEST_STOREY
    while len(left := levels[is_large & (levels > low)]):
        plane = largest(low, left[0] + 2 * THICKNESS)
        assert plane is not None
        next_plane = largest(plane + 1.5 * THICKNESS, plane + SLAB)
        # A ceiling lies under the next floor, but little of a floor is seen under a bed.
        is_covered = (
            next_plane is not None
            and np.isin(footprint(plane), footprint(next_plane)).mean() > COVERED
        )
        if not is_covered and _bears_a_storey(surfels, columns, footprint(plane), plane):
            floors.append(plane)
        low = max(plane + 1.5 * THICKNESS, floors[-1] + LOWEST_STOREY)
    return floors


def _bears_a_storey(
    surfels: Surfels,
    columns: Int[np.ndarray, "S"],
    footprint: Int[np.ndarray, "K"],
    height: float,
) -> bool:
    """Whether things rise from a plane to head height. Over a ceiling there is nothing."""
    above = surfels.points[:, 2] - height
    standing = above[np.isin(columns, footprint) & ~surfels.is_level]
    slices = np.histogram(standing, [0.1, 0.5, 1.0, 1.5])[0]
    overhung = np.isin(footprint, columns[above > 0.25]).mean()
    return bool(slices.min() > 0.025 * len(footprint) and overhung > 0.2)
