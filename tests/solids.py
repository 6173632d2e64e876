"""Meshes that a network learns in seconds: a few solids standing on a floor, in metres."""

from functools import cache
from pathlib import Path

import numpy as np
from scipy.spatial import ConvexHull, Delaunay
from scipy.spatial.transform import Rotation

from o3d_picasso.io import Scan, write_scan

# A solid is the unit ball of a norm. Each gets a random colour, so only its shape tells its class.
NORMS = {
    "box": lambda x, y, z: np.maximum(np.maximum(abs(x), abs(y)), abs(z)),
    "ball": lambda x, y, z: np.sqrt(x * x + y * y + z * z),
    "cylinder": lambda x, y, z: np.maximum(np.hypot(x, y), abs(z)),
    "cone": lambda x, y, z: np.maximum(2 * np.hypot(x, y) + z, -z),
}
CLASS_NAMES = ("floor", *NORMS)
SOLID_VERTICES, FLOOR_SIDE = 300, 24


@cache
def _sphere() -> tuple[np.ndarray, np.ndarray]:
    steps = np.arange(SOLID_VERTICES) + 0.5
    z, angle = 1 - 2 * steps / SOLID_VERTICES, np.pi * (1 + np.sqrt(5)) * steps
    points = np.column_stack(
        [np.sqrt(1 - z * z) * np.cos(angle), np.sqrt(1 - z * z) * np.sin(angle), z]
    )
    faces = ConvexHull(points).simplices
    return points, np.where(np.linalg.det(points[faces])[:, None] > 0, faces, faces[:, ::-1])


def solids(rng: np.random.Generator) -> Scan:
    plan = (
        np.indices((FLOOR_SIDE, FLOOR_SIDE)).reshape(2, -1).T
        + rng.uniform(0, 0.6, (FLOOR_SIDE**2, 2))
    ) / FLOOR_SIDE
    parts = [(np.column_stack([2.1 * plan, 0 * plan[:, 0]]), Delaunay(plan).simplices, 0)]
    sphere, faces = _sphere()
    for cell in rng.choice(9, rng.integers(3, 7), replace=False):
        label = int(rng.integers(1, len(CLASS_NAMES)))
        directions = Rotation.from_quat(rng.standard_normal(4)).apply(sphere)
        points = (
            directions
            / NORMS[CLASS_NAMES[label]](*directions.T)[:, None]
            * rng.uniform(0.13, 0.2, 3)
        )
        points = Rotation.from_rotvec([0, 0, rng.uniform(0, 2 * np.pi)]).apply(points)
        centre = 0.7 * (np.array(divmod(cell, 3)) + rng.uniform(0.4, 0.6, 2))
        parts.append((points + np.append(centre, -points[:, 2].min()), faces, label))
    sizes = [len(points) for points, _, _ in parts]
    points = np.concatenate([points for points, _, _ in parts])
    return Scan(
        points=(points + rng.normal(0, 0.002, points.shape)).astype(np.float32),
        faces=np.concatenate([faces + sum(sizes[:i]) for i, (_, faces, _) in enumerate(parts)]),
        colors=rng.random((len(parts), 3)).repeat(sizes, 0),
        labels=np.repeat([label for _, _, label in parts], sizes),
        instances=np.repeat(np.arange(len(parts)) - 1, sizes),
    )


def write_solids(folder: Path, seed: int = 0, **counts: int) -> None:
    """Writes a `ScanFolder`, with the given number of scans in each split."""
    rng = np.random.default_rng(seed)
    for split, count in counts.items():
        for number in range(count):
            write_scan(folder / split / f"solids_{number:03}.ply", solids(rng), CLASS_NAMES)
    (folder / "classes.txt").write_text("\n".join(CLASS_NAMES) + "\n")
