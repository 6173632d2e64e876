"""A grid of signed distances, like the one that a depth scanner fuses. Lengths are in cells."""

import numpy as np
from jaxtyping import Bool, Float, Float32, Int16, Int32
from numba import njit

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
                if away < distance[i, j, k]:
                    distance[i, j, k], owner[i, j, k] = away, number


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
