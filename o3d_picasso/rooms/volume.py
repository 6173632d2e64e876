"""A grid of signed distances, like the one that a depth scanner fuses. Lengths are in cells."""

import numpy as np
from jaxtyping import Bool, Float, Float32, Int16, Int32
from numba import njit

BAND = 3  # cells around a surface in which distances are kept
THINNEST = 0.55  # half of what fusion makes of a thin part


@njit(cache=True, nogil=True, fastmath=True)
def add_solid(
    distance: Float32[np.ndarray, "X Y Z"],
    owner: Int16[np.ndarray, "X Y Z"],
    number: int,
    bounds: Int32[np.ndarray, "2 3"],
    centre: Float[np.ndarray, "3"],
    half: Float[np.ndarray, "3"],
    axes: Float[np.ndarray, "3 3"],
    rounding: float,
    corner: float,
    bend: float,
    hollow: bool,
) -> None:
    a, b, c = max(half[0], THINNEST), max(half[1], THINNEST), max(half[2], THINNEST)
    rounding = min(rounding, a, b, c)
    corner = max(min(corner, a, b), rounding)
    for i in range(bounds[0, 0], bounds[1, 0]):
        for j in range(bounds[0, 1], bounds[1, 1]):
            for k in range(bounds[0, 2], bounds[1, 2]):
                u, v, w = i - centre[0], j - centre[1], k - centre[2]
                x = u * axes[0, 0] + v * axes[1, 0] + w * axes[2, 0]
                y = u * axes[0, 1] + v * axes[1, 1] + w * axes[2, 1] - bend * x * x
                z = u * axes[0, 2] + v * axes[1, 2] + w * axes[2, 2]
                outline = _to_corner(abs(x) - a, abs(y) - b, corner)
                away = _to_corner(outline, abs(z) - c, rounding)
                if hollow and -away > distance[i, j, k]:
                    distance[i, j, k], owner[i, j, k] = min(-away, BAND), number
                elif not hollow and away < distance[i, j, k]:
                    distance[i, j, k], owner[i, j, k] = away, number


@njit(cache=True, nogil=True, fastmath=True)
def add_points(
    distance: Float32[np.ndarray, "X Y Z"],
    owner: Int16[np.ndarray, "X Y Z"],
    number: int,
    points: Float[np.ndarray, "N 3"],
    radius: float,
) -> None:
    """Adds a ball around each point."""
    for n in range(len(points)):
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        for i in range(max(int(x) - BAND + 1, 0), min(int(x) + BAND + 1, distance.shape[0])):
            for j in range(max(int(y) - BAND + 1, 0), min(int(y) + BAND + 1, distance.shape[1])):
                across = (i - x) ** 2 + (j - y) ** 2
                for k in range(
                    max(int(z) - BAND + 1, 0), min(int(z) + BAND + 1, distance.shape[2])
                ):
                    squared, reach = across + (k - z) ** 2, distance[i, j, k] + radius
                    if reach > 0 and squared < reach * reach:
                        distance[i, j, k], owner[i, j, k] = np.sqrt(squared) - radius, number


@njit(inline="always")
def _to_corner(x: float, y: float, radius: float) -> float:
    """The signed distance to the quadrant x, y < 0, whose corner is rounded."""
    x, y = x + radius, y + radius
    return np.sqrt(max(x, 0.0) ** 2 + max(y, 0.0) ** 2) + min(max(x, y), 0.0) - radius


@njit(cache=True, nogil=True, fastmath=True)
def seen(
    distance: Float32[np.ndarray, "X Y Z"],
    points: Float[np.ndarray, "N 3"],
    normals: Float[np.ndarray, "N 3"],
    eyes: Float[np.ndarray, "V 3"],
    gazes: Float[np.ndarray, "V 3"],
    field: float,
    reach: float,
    grazing: float,
) -> Bool[np.ndarray, "N"]:
    """Which points some eye sees. `field` and `grazing` are the least cosines that it accepts."""
    found = np.zeros(len(points), np.bool_)
    latest = 0  # the eye that saw the last point probably sees this one
    for n in range(len(points)):
        x = points[n, 0] + normals[n, 0] + 0.5
        y = points[n, 1] + normals[n, 1] + 0.5
        z = points[n, 2] + normals[n, 2] + 0.5
        for turn in range(latest, latest + len(eyes)):
            e = turn - len(eyes) * (turn >= len(eyes))
            u, v, w = eyes[e, 0] - x, eyes[e, 1] - y, eyes[e, 2] - z
            length = np.sqrt(u * u + v * v + w * w) + 1e-9
            u, v, w = u / length, v / length, w / length
            facing = u * normals[n, 0] + v * normals[n, 1] + w * normals[n, 2]
            ahead = -(u * gazes[e, 0] + v * gazes[e, 1] + w * gazes[e, 2])
            if length > reach or facing < grazing or ahead < field:
                continue
            t = 0.0
            while t < length:
                away = distance[int(x + t * u), int(y + t * v), int(z + t * w)]
                if away < 0:
                    break
                t += max(away, 0.9)
            if t >= length:
                found[n], latest = True, e
                break
    return found


@njit(cache=True, nogil=True, fastmath=True)
def cast(
    distance: Float32[np.ndarray, "X Y Z"],
    eye: Float[np.ndarray, "3"],
    rays: Float[np.ndarray, "N 3"],
) -> Float[np.ndarray, "N"]:
    """How far each unit ray goes before it meets a surface; 0 if it leaves the grid."""
    lengths = np.zeros(len(rays))
    for n in range(len(rays)):
        t, step, before = 0.0, 0.0, 1.0
        while True:
            x, y, z = eye[0] + t * rays[n, 0], eye[1] + t * rays[n, 1], eye[2] + t * rays[n, 2]
            spare = distance.shape[0] - x, distance.shape[1] - y, distance.shape[2] - z
            if min(x, y, z) < 0 or min(spare) <= 1:
                break
            away = float(distance[int(x + 0.5), int(y + 0.5), int(z + 0.5)])
            if away < BAND:
                away = _interpolated(distance, x, y, z)
            if away < 0:
                lengths[n] = t - step * away / (away - before)
                break
            step, before = max(0.7 * away, 0.4), away
            t += step
    return lengths


@njit(inline="always")
def _interpolated(distance: Float32[np.ndarray, "X Y Z"], x: float, y: float, z: float) -> float:
    i, j, k, total = int(x), int(y), int(z), 0.0
    for a in range(2):
        for b in range(2):
            weight = (1 - abs(i + a - x)) * (1 - abs(j + b - y))
            low, high = distance[i + a, j + b, k], distance[i + a, j + b, k + 1]
            total += weight * (low + (z - k) * (high - low))
    return total
