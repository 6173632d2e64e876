"""What rooms are built of: rounded boxes, cylinders and surfaces, grouped into labelled things."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float
from numpy.random import Generator

STRUCTURE = ("floor", "wall", "ceiling")  # these have no instances
CLASS_NAMES = (
    *STRUCTURE,
    *("door", "window", "chair", "table", "sofa", "bed", "cabinet", "shelf", "clutter"),
    *("toilet", "sink", "bathtub", "refrigerator", "curtain"),
)
SPACING = 0.016  # metres between the points of a surface

Span = tuple[float, float] | float  # from and to, or a length that is centred on zero


def one_of(rng: Generator, values: Sequence[float], p: Sequence[float] | None = None) -> float:
    return float(rng.choice(values, p=p))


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
    hollow: bool = False  # it is cut out of the solids before it

    @property
    def reach(self) -> Float[np.ndarray, "3"]:
        """Half the size of its bounding box."""
        return np.abs(self.axes) @ (
            self.half + np.array([0, abs(self.bend) * self.half[0] ** 2, 0])
        )

    def top_at(self, x: float, y: float) -> float:
        """The height of its bounding box, if that covers the point."""
        covers = (np.abs(self.centre[:2] - (x, y)) < self.reach[:2]).all()
        return self.centre[2] + self.reach[2] if covers else 0.0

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


def hollow(solid: Solid) -> Solid:
    return replace(solid, hollow=True)


@dataclass(frozen=True, eq=False)
class Surface:
    """Cloth, or a modelled piece of furniture, as points that lie about `SPACING` apart."""

    samples: Float[np.ndarray, "N 3"]
    axes: Float[np.ndarray, "3 3"] = field(default_factory=lambda: np.eye(3))
    origin: Float[np.ndarray, "3"] = field(default_factory=lambda: np.zeros(3))

    @property
    def points(self) -> Float[np.ndarray, "N 3"]:
        return self.samples @ self.axes.T + self.origin

    @cached_property
    def _outline(self) -> Float[np.ndarray, "3 K"]:
        """Enough of the points to measure it by."""
        some = self.samples[:: 1 + len(self.samples) // 3000]
        return self.axes @ some.T + self.origin[:, None]

    @property
    def centre(self) -> Float[np.ndarray, "3"]:
        return (self._outline.min(1) + self._outline.max(1)) / 2

    @property
    def reach(self) -> Float[np.ndarray, "3"]:
        return np.ptp(self._outline, axis=1) / 2

    def top_at(self, x: float, y: float) -> float:
        near = np.hypot(self._outline[0] - x, self._outline[1] - y) < 0.12
        return self._outline[2, near].max(initial=0)

    def moved(self, x: float = 0, y: float = 0, z: float = 0, yaw: float = 0) -> "Surface":
        matrix = turn(yaw)
        return Surface(self.samples, matrix @ self.axes, matrix @ self.origin + (x, y, z))


@dataclass(frozen=True, eq=False)
class Thing:
    """Furniture is made standing at the origin, with its front towards +y."""

    name: str
    parts: Sequence[Solid | Surface]

    @cached_property
    def bounds(self) -> Float[np.ndarray, "2 3"]:
        centres, reaches = np.array([(s.centre, s.reach) for s in self.parts]).swapaxes(0, 1)
        return np.array([(centres - reaches).min(0), (centres + reaches).max(0)])

    def moved(self, x: float = 0, y: float = 0, z: float = 0, yaw: float = 0) -> "Thing":
        return Thing(self.name, [part.moved(x, y, z, yaw) for part in self.parts])

    def top_at(self, x: float, y: float) -> float:
        return max(part.top_at(x, y) for part in self.parts)

    def plus(self, *parts: Solid | Surface) -> "Thing":
        return Thing(self.name, [*self.parts, *parts])
