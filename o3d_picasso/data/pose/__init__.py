"""Stands a scan of rooms up: finds its up axis, its tilt, its unit and each storey's floor."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Float64, Int

from o3d_picasso.data.pose.floors import (
    THICKNESS,
    find_floors,
    flatness,
    floor_normal,
    lowest_plane,
)
from o3d_picasso.data.pose.judge import profile, trained_judge, ways_up
from o3d_picasso.data.pose.surfels import Surfels
from o3d_picasso.data.strays import without_strays
from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan
from o3d_picasso.io.scan import UNITS, UP_AXES

# How often scans come each way. These are estimates, and settle only what the shape leaves open.
UP_PRIORS = {"z": 0.7, "y": 0.13, "-y": 0.05, "-z": 0.05, "x": 0.04, "-x": 0.03}
UNIT_PRIORS = {"m": 0.85, "mm": 0.05, "cm": 0.04, "ft": 0.04, "in": 0.02}
TILTED, NO_ROOM = 0.1, 0.0005
FLOOR_AT_ZERO = 30  # many programs put the origin on the floor, and none on the ceiling
# The least probabilities at which a scan is taken as it is, and at which it is changed.
PLAUSIBLE, CONVINCING = 0.25, 0.65
LEAST_TILT, FLATTER = 0.7, 1.2  # degrees, and how much a tilt must flatten the level surfaces
UNDER_FLOOR = 0.12  # metres below a floor that still belong to its storey

# The rotation that turns each axis up.
TURNS = {up: Scan(np.eye(3), up=up).upright().T for up in UP_AXES}


@dataclass(frozen=True)
class Pose:
    """How a scan stands in its file."""

    up: str = "z"  # the axis that is nearest to the vertical
    unit: float = 1.0  # in metres
    vertical: tuple[float, ...] = (0.0, 0.0, 1.0)  # once `up` has been made z
    floors: tuple[float, ...] = (0.0,)  # the heights of the storeys, among `upright` points
    is_room: bool = True  # if not, the scan is taken as it is stored

    @property
    def tilt(self) -> float:
        """In degrees."""
        return float(np.degrees(np.arccos(min(self.vertical[2], 1))))

    @property
    def rotation(self) -> Float64[np.ndarray, "3 3"]:
        x, y, z = self.vertical
        cross = np.array([[0, 0, -x], [0, 0, -y], [x, y, 0]])  # Rodrigues' formula
        return (np.eye(3) + cross + cross @ cross / (1 + z)) @ TURNS[self.up]

    def upright(self, points: Float[np.ndarray, "N 3"]) -> Float64[np.ndarray, "N 3"]:
        """The file's `points` in metres, level, and with z up."""
        return points @ (self.unit * self.rotation.T)

    def storeys(self, upright: Float[np.ndarray, "N 3"]) -> Int[np.ndarray, "N"]:
        """The storey of each of the `upright` points, counted from 0."""
        return np.searchsorted(np.subtract(self.floors[1:], UNDER_FLOOR), upright[:, 2])

    def heights(self, upright: Float[np.ndarray, "N 3"]) -> Float[np.ndarray, "N"]:
        """Of each of the `upright` points, above the floor of its storey."""
        return upright[:, 2] - np.array(self.floors, upright.dtype).take(self.storeys(upright))

    def changes(self, scan: Scan) -> bool:
        """Whether standing `scan` up does more to it than was stated."""
        stated = scan.up or "z", scan.unit or 1.0
        return (self.up, self.unit) != stated or self.tilt > 0 or len(self.floors) > 1

    def notes(self) -> dict[str, Any]:
        """What a saved result records besides `up` and `unit`."""
        return {"vertical": self.rotation[2].tolist(), "floors": list(self.floors)}

    def __str__(self) -> str:
        parts = [f"{self.up} up", f"in {_unit_name(self.unit)}"]
        if self.tilt:
            parts.append(f"tilted by {self.tilt:.0f}°")
        if len(self.floors) > 1:
            parts.append(f"{len(self.floors)} storeys")
        if not self.is_room:
            parts.append("as stored, since it does not look like a room")
        return ", ".join(parts)


def find_pose(scan: Scan) -> Pose:
    """How `scan` stands, if it is a scan of rooms. Its own `up` and `unit` win, where it has them.

    Raises:
        InputError: If it needs turning or rescaling, but its shape does not tell how.
    """
    scan = without_strays(scan)[0]
    surfels = Surfels.of(scan)
    pose = _likeliest(scan, surfels)
    if pose.is_room:
        vertical = floor_normal(surfels.turned(pose.rotation, pose.unit)) @ pose.rotation
        pose = replace(pose, vertical=tuple((TURNS[pose.up] @ vertical).tolist()))
        square = Pose(pose.up, pose.unit)
        tilted, untilted = (flatness(surfels.turned(p.rotation, p.unit)) for p in (pose, square))
        if pose.tilt < LEAST_TILT or tilted < FLATTER * untilted:
            pose = square
    floors = find_floors(surfels.turned(pose.rotation, pose.unit))
    heights = scan.points @ (pose.unit * pose.rotation[2])
    floors = [_settled(floor, heights) for floor in (floors if pose.is_room else floors[:1])]
    return replace(pose, floors=tuple(floors))


def are_rooms(scans: Iterable[Scan]) -> bool:
    """Whether most of `scans` are of rooms, and not of table tops, shapes or streets."""
    verdicts = []
    for scan in scans:
        scan = without_strays(scan)[0]
        *rooms, _ = _weighed(scan, Surfels.of(scan))[1]
        verdicts.append(max(rooms, default=-np.inf) > 0)
    return bool(np.mean(verdicts) > 0.5)


def _likeliest(scan: Scan, surfels: Surfels) -> Pose:
    poses, log_odds = _weighed(scan, surfels)
    chances = torch.tensor(log_odds).softmax(0).numpy()
    as_stored = poses[-1]
    unchanged = np.array([(each.up, each.unit) == (as_stored.up, as_stored.unit) for each in poses])
    if chances[unchanged].sum() >= PLAUSIBLE:
        return poses[np.where(unchanged, log_odds, -np.inf).argmax()]
    first, second = (poses[i] for i in np.argsort(-chances)[:2])
    if chances.max() >= CONVINCING:
        return first
    flag = "--up" if first.up != second.up else "--units"
    raise InputError(
        f"{scan.name} could have {first.up} up and be in {_unit_name(first.unit)}, or have"
        f" {second.up} up and be in {_unit_name(second.unit)}: give {flag}"
        f" (in a config, dataset.{flag[2:]})"
    )


def _weighed(scan: Scan, surfels: Surfels) -> tuple[list[Pose], list[float]]:
    """Each pose that `scan` may have, with its log odds. The last is that of no room."""
    rotations = ways_up(surfels.main_axes())
    profiles, heights = zip(*(profile(surfels.turned(each)) for each in rotations), strict=True)
    units = {UNITS[name]: prior for name, prior in UNIT_PRIORS.items()}
    units = {scan.unit: 1.0} if scan.unit else units
    odds, log_height = trained_judge().verdict(torch.from_numpy(np.stack(profiles))[:, None])
    fits = odds + log_height.log_prob(torch.from_numpy(np.log(np.outer(heights, list(units)))))
    poses, log_odds = [], []
    for rotation, height, row in zip(rotations, heights, fits.tolist(), strict=True):
        vertical, at_zero = rotation[2], _origin_odds(surfels.turned(rotation), height)
        up = max(TURNS, key=lambda axis: TURNS[axis][2] @ vertical)
        if scan.up not in (None, up):
            continue
        for (unit, prior), fit in zip(units.items(), row, strict=True):
            poses.append(pose := Pose(up, unit, tuple((TURNS[up] @ vertical).tolist())))
            prior *= (1 if scan.up else UP_PRIORS[up]) * (TILTED if pose.tilt > 4 else 1)
            log_odds.append(fit + np.log(prior * at_zero))
    no_room = Pose(scan.up or "z", scan.unit or 1.0, is_room=False)
    stored = surfels.turned(no_room.rotation)
    at_zero = _origin_odds(stored, np.ptp(stored.points[:, 2]))
    return [*poses, no_room], [*log_odds, np.log(NO_ROOM * at_zero)]


def _origin_odds(surfels: Surfels, height: float) -> float:
    floor = lowest_plane(surfels.points[:, 2], surfels.is_level)
    return FLOOR_AT_ZERO if abs(floor) < 0.05 * height else 1


def _settled(floor: float, heights: Float[np.ndarray, "N"]) -> float:
    """The median of the vertices on the floor, which does not depend on their order."""
    near = heights[np.abs(heights - floor) < 2 * THICKNESS]
    for _ in range(10):
        if not len(on_floor := near[np.abs(near - floor) < THICKNESS / 2]):
            break
        floor, before = float(np.median(on_floor)), floor
        if floor == before:
            break
    return floor


def _unit_name(unit: float) -> str:
    return next((name for name, size in UNITS.items() if size == unit), f"units of {unit:g} m")
