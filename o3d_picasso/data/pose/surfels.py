"""A scan as a few thousand small patches of equal area, whatever its density and its winding."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Float32
from numpy.random import Generator

from o3d_picasso import ops
from o3d_picasso.io import Scan
from o3d_picasso.ops.normals import plane_normals

FEWEST, MOST = 4096, 65_536  # surfels
SUPPORT = 6  # points of the surface for each surfel, to which its plane is fitted
NEIGHBOURS = 12
LEVEL = np.cos(np.radians(15))  # the least cosine between a level surface's normal and the vertical
ALIGNED = np.cos(np.radians(10))


@dataclass(frozen=True, eq=False)
class Surfels:
    points: Float[np.ndarray, "S 3"]
    normals: Float[np.ndarray, "S 3"]  # of either sign

    @classmethod
    def of(cls, scan: Scan) -> "Surfels":
        """In the coordinates of `scan`, all of whose vertices are finite."""
        rng, origin = np.random.default_rng(0), scan.points[0].astype(float)
        count = int(np.clip(len(scan.points) // 100, FEWEST, MOST))
        surface = _on_faces(scan, origin, SUPPORT * count, rng)
        if surface is None:
            surface = _evenly_first(scan, origin, 2 * SUPPORT * count, rng)
            count = min(count, len(surface) // 3 + 1)
        points = torch.from_numpy(surface)
        normals = plane_normals(ops.knn_search(points, NEIGHBOURS, points[:count]))
        return cls(surface[:count] + origin, normals.numpy().astype(float))

    def turned(self, rotation: Float[np.ndarray, "3 3"], scale: float = 1.0) -> "Surfels":
        return Surfels(self.points @ (scale * rotation.T), self.normals @ rotation.T)

    @property
    def is_level(self) -> np.ndarray:
        return np.abs(self.normals[:, 2]) > LEVEL

    def main_axes(self) -> Float[np.ndarray, "3 3"]:
        """As rows: the three directions at right angles that most of the surface faces."""
        normals = self.normals[:2048]
        support = (np.abs(normals[:64] @ normals.T) > ALIGNED).sum(1)
        seeds = normals[np.argsort(-support, kind="stable")[:24:8]]
        frames = [_around(axis, normals) for axis in (*np.eye(3)[::-1], *seeds)]
        counts = [(np.abs(frame @ normals.T) > ALIGNED).sum() for frame in frames]
        # One of the file's own axes is nearly always vertical, so those win a close contest.
        axes = frames[np.argmax(counts * np.where(np.arange(len(frames)) < 3, 1.1, 1))]
        for _ in range(4):
            cosines = axes @ self.normals.T
            pulls = (np.sign(cosines) * (np.abs(cosines) > ALIGNED)) @ self.normals
            u, _, v = np.linalg.svd(pulls + axes)
            axes = u @ v
        return axes


def _around(axis: Float[np.ndarray, "3"], normals: Float[np.ndarray, "S 3"]) -> np.ndarray:
    """The right-handed frame that holds `axis`, and is turned about it to fit the normals."""
    _, u, v = np.linalg.svd(axis[None])[2]
    walls = normals[np.abs(normals @ axis) < 0.25]
    counts, edges = np.histogram(np.arctan2(walls @ v, walls @ u) % (np.pi / 2), 30, (0, np.pi / 2))
    yaw = edges[(counts + np.roll(counts, 1)).argmax()]
    first = np.cos(yaw) * u + np.sin(yaw) * v
    return np.array([first, np.cross(axis, first), axis])


def _on_faces(
    scan: Scan, origin: Float[np.ndarray, "3"], count: int, rng: Generator
) -> Float32[np.ndarray, "count 3"] | None:
    """Random points of the surface, in random order. None if the scan has no area."""
    if not len(scan.triangles):
        return None
    vertices = (scan.points - origin).astype(np.float32)
    areas = ops.Mesh(torch.from_numpy(vertices), torch.from_numpy(scan.triangles)).areas
    total = areas.numpy().cumsum(dtype=float)
    if not 0 < total[-1] < np.inf:
        return None
    faces = rng.permutation(total.searchsorted((np.arange(count) + 0.5) / count * total[-1]))
    weights = rng.standard_exponential((3, count, 1), np.float32)
    return (weights * vertices.take(scan.triangles[faces].T, 0)).sum(0) / weights.sum(0)


def _evenly_first(
    scan: Scan, origin: Float[np.ndarray, "3"], count: int, rng: Generator
) -> Float32[np.ndarray, "K 3"]:
    """Up to `count` points of a cloud, of which the first are spread evenly over its surface."""
    chosen = rng.choice(len(scan.points), min(count, len(scan.points)), replace=False)
    points = torch.from_numpy((scan.points.take(chosen, 0) - origin).astype(np.float32))
    points = points[ops.graph.distinct_rows(points.view(torch.int32))[1]]
    areas = ops.knn_search(points, 5).distances.view(len(points), -1)[:, -1].square().numpy()
    # A stray point would otherwise stand for all the space around it.
    areas = areas.clip(1e-30, np.quantile(areas, 0.97) + 1e-30)
    return points.numpy()[np.argsort(rng.standard_exponential(len(areas)) / areas)]
