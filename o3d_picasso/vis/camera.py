"""Orthographic cameras that fit a scan."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float, Float32

from o3d_picasso.data.frames import bounds
from o3d_picasso.errors import InputError

# Degrees around the scan, from facing its long side, and above the horizon.
VIEWS = {"corner": (26, 52), "plan": (0, 90), "front": (0, 15), "side": (90, 15), "back": (206, 52)}
MARGIN = 1.07


def angles_of(view: str) -> tuple[float, float]:
    """The azimuth and elevation of a view's name, or of text such as "30,45"."""
    try:
        azimuth, elevation = VIEWS.get(view.lower()) or map(float, view.split(","))
    except ValueError:
        azimuth = elevation = np.nan
    if not (np.isfinite(azimuth) and abs(elevation) <= 90):
        raise InputError(
            f"--camera must be one of {', '.join(VIEWS)}, or an azimuth and an elevation in degrees"
            f" such as 30,45, and not {view}"
        )
    return azimuth, elevation


class Camera:
    """Its axes run to the picture's right, down it, and away from the eye."""

    def __init__(self, points: Float[np.ndarray, "N 3"], size: tuple[int, int], view: str) -> None:
        points = points[:: 1 + len(points) // 20_000].astype(float)
        azimuth, elevation = np.radians(angles_of(view))
        self.walls = _level_axes(yaw := _long_side(points))  # their directions
        self.extent = low, high = bounds(points @ self.walls.T)
        is_near = np.abs(points @ self.walls.T - (low + high) / 2) <= 0.6 * (high - low) + 1e-9
        self.level = right, ahead, up = _level_axes(yaw + azimuth)
        sin, cos = np.sin(elevation), np.cos(elevation)
        self.axes = np.array([right, -(sin * ahead + cos * up), cos * ahead - sin * up])
        seen = points[is_near.all(1)] @ self.axes.T  # without the outliers
        low, high = seen.min(0), seen.max(0)
        self.size, self.is_plan = np.array(size), bool(cos < 1e-6)
        self.pixel = max(MARGIN * ((high - low)[:2] / self.size).max(), 1e-9)  # in metres
        nearest = low[2] - np.linalg.norm(high - low) - self.pixel
        self.corner = np.append((low + high)[:2] / 2 - self.pixel * self.size / 2, nearest)

    def near_sides(self) -> Iterator[tuple[Float[np.ndarray, "3"], float]]:
        """The inward normal of each side that faces the camera, and how far along that it lies."""
        for normal, (low, high) in zip(self.walls[:2], self.extent.T, strict=False):
            if abs(facing := normal @ self.axes[2]) > 0.15:
                yield (normal, low) if facing > 0 else (-normal, -high)

    def origins(self, rows: range) -> Float32[np.ndarray, "K 3"]:
        """Where the ray of each pixel in these rows starts."""
        x, y = np.meshgrid(np.arange(self.size[0]), rows)
        places = np.column_stack([x.ravel(), y.ravel(), np.zeros(x.size)]) * self.pixel
        return ((places + self.corner) @ self.axes).astype(np.float32)

    def project(self, points: Float[np.ndarray, "*N 3"]) -> Float[np.ndarray, "*N 3"]:
        """Column, row and depth, all in pixels."""
        return (points @ self.axes.T - self.corner) / self.pixel


def _level_axes(yaw: float) -> Float[np.ndarray, "3 3"]:
    return np.array([[np.cos(yaw), np.sin(yaw), 0], [-np.sin(yaw), np.cos(yaw), 0], [0, 0, 1]])


def _long_side(points: Float[np.ndarray, "N 3"]) -> float:
    """The yaw at which the points bunch up most along both axes, as they do along walls."""
    low, high = bounds(points)
    step = max((high - low).max() / 100, 1e-9)
    # Floors and ceilings say nothing of that, and densely scanned parts must not say too much.
    is_midway = np.abs(points[:, 2] - (low + high)[2] / 2) <= 0.35 * (high - low)[2]
    cells = np.unique((points[is_midway] / step * [3, 3, 0.2]).round(), axis=0)
    plan = (cells[:, 0] + 1j * cells[:, 1]) / 3

    def bunching(yaw: float) -> int:
        strips = ((plan * np.exp(-1j * yaw)).view(float).reshape(-1, 2) % 1024).astype(int)
        return sum(int((np.bincount(axis) ** 2).sum()) for axis in strips.T)

    yaw = max(np.radians(sorted(np.arange(-45, 45, 0.5), key=abs)), key=bunching)
    across, deep, _ = np.ptp(bounds(points @ _level_axes(yaw).T), axis=0)
    return float(yaw + np.pi / 2 * (deep > across))
