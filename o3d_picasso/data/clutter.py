"""Makes a scene more cluttered, by pasting in objects from other training scans. z is up."""

from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial.transform import Rotation

from o3d_picasso.data.attributes import with_turned_normals
from o3d_picasso.data.collate import join
from o3d_picasso.data.prepare import Prepared
from o3d_picasso.io import Scan

STACKED = 0.3  # the share of objects that are put on top of another, and not beside it
SPREAD = 0.3  # radians
GRID = 16  # cells across a pasted object, for contact and for shadows


def paste(
    scan: Scan, facing: Float[np.ndarray, "3"], donor: Prepared, rng: np.random.Generator
) -> Scan:
    """Adds one of `donor`'s objects beside or onto one of `scan`'s, and removes what it would hide.

    The object turns its scanned side roughly towards `facing`, where the sensor stood.
    """
    ours, theirs = _any_object(scan, rng), _any_object(donor.scan, rng)
    if ours is None or theirs is None or scan.instances is None:
        return scan
    thing = donor.scan.select(theirs)
    turn = np.arctan2(facing[1], facing[0]) - np.arctan2(donor.facing[1], donor.facing[0])
    spread = SPREAD / max(
        float(np.hypot(*donor.facing[:2])), 0.01
    )  # seen all round, any side will do
    rotation = Rotation.from_rotvec([0, 0, rng.normal(turn, spread)])
    thing, points = with_turned_normals(thing, rotation.as_matrix()), rotation.apply(thing.points)
    points = (points - [*points[:, :2].mean(0), points[:, 2].min()]) * rng.uniform(0.6, 1.15)
    cell = np.ptp(points, axis=0).max() / GRID
    if not cell > 0:
        return scan
    objects, anchor = scan.points[scan.instances >= 0], scan.points[ours, :2]
    points[:, :2] += (anchor.mean(0) + anchor[rng.integers(len(anchor))]) / 2
    if rng.random() >= STACKED:
        points[:, :2] += _way_out(points[:, :2], objects[:, :2], cell, rng)
    beneath = _covered(objects[:, :2], points[:, :2], cell)
    points[:, 2] += objects[beneath, 2].max(initial=objects[:, 2].min())

    view = Rotation.align_vectors([0, 0, 1], facing)[0]
    seen, blocking = view.apply(scan.points), view.apply(points)
    hidden = _covered(seen[:, :2], blocking[:, :2], cell) & (seen[:, 2] < blocking[:, 2].mean())
    hidden |= _covered(scan.points[:, :2], points[:, :2], cell) & (
        scan.points[:, 2] < points[:, 2].max()
    )
    thing = replace(thing, points=points.astype(np.float32))
    if thing.colors is not None:
        thing.colors = (thing.colors[:, rng.permutation(3)] * rng.uniform(0.7, 1.3)).clip(0, 1)
    return join([scan.select(~hidden), thing])


def _any_object(scan: Scan, rng: np.random.Generator) -> Bool[np.ndarray, "N"] | None:
    if scan.instances is None or not (scan.instances >= 0).any():
        return None
    return scan.instances == rng.choice(np.flatnonzero(np.bincount(scan.instances + 1)[1:]))


def _keys(plan: Float[np.ndarray, "*N 2"], cell: float) -> Int[np.ndarray, "*N"]:
    cells = np.floor(plan / cell).astype(np.int64)
    return (cells[..., 0] << 32) + cells[..., 1]


def _covered(
    plan: Float[np.ndarray, "N 2"], cover: Float[np.ndarray, "K 2"], cell: float
) -> Bool[np.ndarray, "N"]:
    """Which points of `plan` share a cell with `cover`."""
    (x0, y0), (x1, y1), (x, y) = cover.min(0) - cell, cover.max(0) + cell, plan.T
    near = (x > x0) & (x < x1) & (y > y0) & (y < y1)
    near[near] = np.isin(_keys(plan[near], cell), _keys(cover, cell))
    return near


def _way_out(
    footprint: Float[np.ndarray, "K 2"],
    taken: Float[np.ndarray, "N 2"],
    cell: float,
    rng: np.random.Generator,
) -> Float[np.ndarray, "2"]:
    """A shift in a random direction that just clears the `taken` ground, or leaves a small gap."""
    angle = rng.uniform(0, 2 * np.pi)
    step = cell * np.array([np.cos(angle), np.sin(angle)])
    steps = 0
    for stride in 4, 1:
        steps = max(steps - 4, 0)
        while _covered(taken, footprint + steps * step, cell).any():
            steps += stride
    return (steps + max(rng.uniform(-3, 3), 0)) * step
