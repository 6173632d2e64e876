"""What rooms are built of: rounded boxes and cylinders, grouped into labelled things."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float

STRUCTURE = ("floor", "wall", "ceiling")  # these have no instances
CLASS_NAMES = (
    *STRUCTURE,
    *("door", "window", "chair", "table", "sofa", "bed", "cabinet", "shelf", "clutter"),
)

Span = tuple[float, float] | float  # from and to, or a length that is centred on zero


def turn(angle: float, axis: int = 2) -> Float[np.ndarray, "3 3"]:
    matrix, a, b = np.eye(3), (axis + 1) % 3, (axis + 2) % 3
    matrix[a, a] = matrix[b, b] = np.cos(angle)
    matrix[b, a], matrix[a, b] = np.sin(angle), -np.sin(angle)
    return matrix


@dataclass(frozen=True, eq=False)
class Solid:
    centre: Float[np.ndarray, "3"]
    half: Float[np.ndarray, "3"]  # of its size, along its own axes
    axes: Float[np.ndarray, "3 3"]  # as columns
    rounding: float  # the radius of its edges
    corner: float  # the radius of its outline, seen along its own z
    bend: float  # its curvature along x, towards y

    @property
    def reach(self) -> Float[np.ndarray, "3"]:
        """Half the size of its bounding box."""
        return np.abs(self.axes) @ (
            self.half + np.array([0, abs(self.bend) * self.half[0] ** 2, 0])
        )

    def moved(self, x: float = 0, y: float = 0, z: float = 0, yaw: float = 0) -> "Solid":
        """Turned about the origin, then shifted."""
        matrix = turn(yaw)
        return replace(self, centre=matrix @ self.centre + (x, y, z), axes=matrix @ self.axes)


def box(
    x: Span,
    y: Span,
    z: Span,
    rounding: float = 0.01,
    corner: float = 0.0,
    lean: float = 0.0,
    bend: float = 0.0,
) -> Solid:
    """A positive `lean` tips its top towards -y. With a large `corner` it is a cylinder."""
    low, high = np.array([s if isinstance(s, tuple) else (-s / 2, s / 2) for s in (x, y, z)]).T
    return Solid((low + high) / 2, abs(high - low) / 2, turn(lean, 0), rounding, corner, bend)


def post(x: float, y: float, z: Span, width: float, corner: float = 0.0) -> Solid:
    return box(width, width, z, corner=corner).moved(x, y)


@dataclass(frozen=True, eq=False)
class Thing:
    """Furniture is made standing at the origin, with its front towards +y."""

    name: str
    solids: list[Solid]

    @cached_property
    def bounds(self) -> Float[np.ndarray, "2 3"]:
        centres, reaches = np.array([(s.centre, s.reach) for s in self.solids]).swapaxes(0, 1)
        return np.array([(centres - reaches).min(0), (centres + reaches).max(0)])

    def moved(self, x: float = 0, y: float = 0, z: float = 0, yaw: float = 0) -> "Thing":
        return Thing(self.name, [solid.moved(x, y, z, yaw) for solid in self.solids])
