"""Upright boxes around objects.

A box is a row of seven: its centre's x, y and z, its length, width and height, and its yaw. That is
the angle in degrees from x to its long side, anticlockwise from above, from -90 to 90.
"""

from itertools import combinations, product

import numpy as np
from jaxtyping import Float, Float64

GAP, STRAYS = (
    0.25,
    0.02,
)  # so small a share of an object, beyond a gap of so many metres, is left out
SAMPLE = 2000  # points that decide the yaw
SLACK = 1.05  # times the least area: the rectangles among which the closest fit is taken
CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
EDGES = np.array([(a, b) for a, b in combinations(CORNERS, 2) if abs(a - b).sum() == 1])


def upright_box(points: Float[np.ndarray, "N 3"]) -> Float64[np.ndarray, "7"]:
    """The box around one object's points, which are in metres with z up."""
    origin = points[0].astype(float)
    points = _without_strays(points - origin)
    plan = points[:, 0] + 1j * points[:, 1]
    yaw = _yaw(plan[:: 1 + len(plan) // SAMPLE])
    local = plan * np.exp(-1j * yaw)
    low, high = (
        np.array([f(local.real), f(local.imag), f(points[:, 2])]) for f in (np.min, np.max)
    )
    (x, y, z), (length, width, height) = (low + high) / 2, high - low
    centre = (x + 1j * y) * np.exp(1j * yaw)
    if length < width:
        length, width, yaw = width, length, yaw + np.pi / 2
    degrees = (np.degrees(yaw) + 90) % 180 - 90
    return np.array(
        [*np.add(origin, (centre.real, centre.imag, z)), length, width, height, degrees]
    )


def box_points(boxes: Float[np.ndarray, "P 7"], unit: np.ndarray) -> Float64[np.ndarray, "P K 3"]:
    """Where K points of the unit cube around the origin lie on each box."""
    local = unit.reshape(-1, 3) * boxes[:, None, 3:6]
    plan = (local[..., 0] + 1j * local[..., 1]) * np.exp(1j * np.radians(boxes[:, 6:]))
    return np.stack([plan.real, plan.imag, local[..., 2]], 2) + boxes[:, None, :3]


def box_edges(boxes: Float[np.ndarray, "P 7"]) -> Float64[np.ndarray, "12P 2 3"]:
    """Both ends of every edge."""
    return box_points(boxes, EDGES).reshape(-1, 2, 3)


def _without_strays(points: Float[np.ndarray, "N 3"]) -> Float[np.ndarray, "K 3"]:
    """A few vertices far away in plan are mislabelled. Far below, they may be all there is of a leg."""
    few = int(STRAYS * len(points))
    for axis, sign in product((0, 1), (1, -1)) if few else ():
        values = sign * points[:, axis]
        lowest = np.sort(np.partition(values, few)[: few + 1])
        if len(gaps := np.flatnonzero(np.diff(lowest) > GAP)):
            points = points[values > lowest[gaps[-1]]]
    return points


def _yaw(plan: np.ndarray) -> float:
    """In radians, for points in the complex plane.

    A cabinet seen from two sides has a triangular outline, around which a diagonal rectangle is as
    small as the true one. So of the smallest, the one with the most points on its sides is taken.
    """
    yaws = np.radians(np.arange(0, 90, 2.0))
    areas, closeness = _fits(plan, yaws)
    rough = yaws[np.where(areas <= SLACK * areas.min(), closeness, -1).argmax()]
    for reach in 3, 0.3:
        yaws = rough + np.radians(np.linspace(-reach, reach, 21))
        rough = yaws[_fits(plan, yaws)[0].argmin()]
    return float(rough)


def _fits(plan: np.ndarray, yaws: Float[np.ndarray, "Y"]) -> tuple[np.ndarray, np.ndarray]:
    """At each yaw, the area of the rectangle around the points, and how near they are to its sides."""
    turned = np.exp(-1j * yaws)[:, None] * plan
    sides = np.stack([turned.real, turned.imag])
    sides -= sides.min(2, keepdims=True)
    sizes = sides.max(2, keepdims=True)
    inside = np.minimum(sides, sizes - sides).min(0)
    return sizes.prod(0)[:, 0], (1 / (inside + 0.02)).sum(1)
