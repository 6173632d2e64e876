"""Arranges furniture in a room, as people do: along the walls, and chairs around tables."""

from collections.abc import Callable
from functools import partial

import numpy as np
from jaxtyping import Float
from numpy.random import Generator

from o3d_picasso.rooms import furniture
from o3d_picasso.rooms.shell import build_wall, floor_and_ceiling, floor_plan
from o3d_picasso.rooms.solids import Thing, box, turn

CELL = 0.08  # of the map of the floor
FREE, BLOCKED = -1, -2
ATTEMPTS = 12
KINDS = ("desk", "table", "chair", "sofa", "bed", "cabinet", "shelf", "clutter")
# The mean number of each kind on 20 square metres.
USES = {
    "office": (2.2, 0.5, 1.5, 0.1, 0, 1.2, 0.8, 2.5),
    "meeting": (0.3, 1.8, 2.5, 0.1, 0, 0.6, 0.3, 1.5),
    "living": (0.2, 0.6, 1.2, 1.4, 0, 1.3, 0.9, 2.5),
    "bedroom": (0.6, 0.1, 0.7, 0.2, 1.5, 2.2, 0.6, 2.5),
}

Pose = tuple[float, float, float]  # x, y and yaw


class Room:
    def __init__(self, rng: Generator) -> None:
        self.rng, self.walls = rng, floor_plan(rng)
        self.height = rng.choice([rng.uniform(2.3, 3), rng.uniform(3, 4)], p=[0.7, 0.3])
        corners = np.array([wall.start for wall in self.walls])
        self.size = corners.max(0)
        self.things = floor_and_ceiling(self.size, self.height, rng)
        self.things += [
            thing for wall in self.walls for thing in build_wall(wall, self.height, rng)
        ]
        # A cell lies inside if the walls wind around it.
        x, y = (np.indices((self.size / CELL).astype(int) + 1) + 0.5) * CELL
        towards = corners @ [1, 1j] - (x + 1j * y)[..., None]
        inside = np.angle(np.roll(towards, -1, 2) / towards).sum(2) > np.pi
        self.occupant = np.where(inside, FREE, BLOCKED)

    def free_spots(self) -> Float[np.ndarray, "K 2"]:
        return (np.argwhere(self.occupant == FREE) + 0.5) * CELL

    def put(self, thing: Thing, pose: Pose, over: int = FREE) -> bool:
        """Adds `thing` if its ground is free, or is taken only by the thing numbered `over`."""
        low, high = thing.bounds[:, :2] + [[CELL * 0.6], [-CELL * 0.6]]
        x, y = (
            np.linspace(a, b, int(abs(b - a) / CELL * 1.5) + 2)
            for a, b in zip(low, high, strict=True)
        )
        ground = np.stack(np.meshgrid(x, y), -1) @ turn(pose[2])[:2, :2].T + pose[:2]
        if (ground < 0).any() or (ground >= self.size).any():
            return False
        cells = tuple((ground / CELL).astype(int).T)
        if not np.isin(self.occupant[cells], (FREE, over)).all():
            return False
        self.occupant[cells] = len(self.things)
        self.things.append(thing.moved(pose[0], pose[1], 0, pose[2]))
        return True

    def place(self, thing: Thing, by_wall: float) -> Pose | None:
        """Finds it a place: against a wall, with the probability `by_wall`."""
        rng, lengths = self.rng, np.array([wall.length for wall in self.walls])
        against = rng.random() < by_wall
        for _ in range(ATTEMPTS):
            wall = self.walls[rng.choice(len(lengths), p=lengths / lengths.sum())]
            gap = rng.uniform(0.01, 0.12) if against else rng.uniform(0.6, 3)
            x, y = wall.at(rng.uniform(0, wall.length), gap - thing.bounds[0, 1])
            askew = rng.normal(0, 0.02) if against or rng.random() < 0.6 else rng.uniform(0, 7)
            if self.put(thing, pose := (x, y, wall.yaw + askew)):
                return pose
        return None


def furnish(rng: Generator) -> Room:
    room = Room(rng)
    use = list(USES.values())[rng.choice(len(USES), p=[0.35, 0.25, 0.2, 0.2])]
    crowding = rng.uniform(0.9, 1.9) * room.size.prod() / 20
    counts = dict(zip(KINDS, rng.poisson(np.multiply(use, crowding)), strict=True))
    steps: dict[str, Callable[[Room], object]] = {
        "bed": lambda room: room.place(furniture.bed(rng), 1),
        "sofa": _sofa,
        "table": partial(_table, make=furniture.table, by_wall=0.25),
        "desk": partial(_table, make=furniture.desk, by_wall=0.65),
        "cabinet": _cabinet,
        "shelf": lambda room: room.place(furniture.shelf(rng), 0.92),
        "chair": _chairs,
        "clutter": lambda room: room.place(furniture.floor_clutter(rng), 0.7),
    }
    if rng.random() < 0.25:
        _worktop(room)
    for kind, step in steps.items():
        for _ in range(counts[kind]):
            step(room)
    return room


def _beside(pose: Pose, x: float, y: float, yaw: float = 0) -> Pose:
    x, y, _ = turn(pose[2]) @ (x, y, 0)
    return pose[0] + x, pose[1] + y, pose[2] + yaw


def _table(room: Room, make: Callable[[Generator], Thing], by_wall: float) -> None:
    rng, table = room.rng, make(room.rng)
    if not (first := room.place(table, by_wall)):
        return
    (width, depth, _), placed = np.ptp(table.bounds, axis=0), [(first, len(room.things) - 1)]
    # Tables are often pushed together: face to face, in a row, or around a corner.
    for step in (
        (0, -depth, np.pi),
        (0, depth, np.pi),
        (width, 0, 0),
        ((width + depth) / 2, (width - depth) / 2, np.pi / 2),
    ):
        if rng.random() < 0.2 and room.put(table, pose := _beside(first, *step)):
            placed.append((pose, len(room.things) - 1))
    chair, across = furniture.chair(rng), max(int(width / rng.uniform(0.65, 1)), 1)
    seats = [
        (((i + 0.5) / across - 0.5) * width, side * depth / 2, (side > 0) * np.pi)
        for i in range(across)
        for side in (-1, 1)
    ]
    seats += [(side * width / 2, 0, side * np.pi / 2) for side in (-1, 1)]
    taken, untidy = rng.uniform(0.3, 1) if make is furniture.table else 0.4, rng.uniform(0.05, 1)
    for pose, number in placed:
        _litter(room, table, pose, number)
        for seat in seats:
            if rng.random() < taken:
                chair = furniture.chair(rng) if rng.random() < 0.2 else chair
                back = rng.uniform(0.02, 0.25 + 0.5 * untidy)
                at = _beside(
                    _beside(pose, *seat), rng.normal(0, 0.06), -back, rng.normal(0, untidy)
                )
                room.put(chair, at, over=number)


def _litter(room: Room, support: Thing, pose: Pose, number: int) -> None:
    rng, (x, y, top) = room.rng, support.bounds[1]
    for _ in range(rng.poisson(rng.uniform(0, 4) * 4 * x * y)):
        along, across = rng.uniform(-0.65, 0.65, 2) * (x, y)
        u, v, yaw = _beside(pose, along, across, rng.normal(0, 0.6))
        if rng.random() < 0.35:  # papers and keyboards are too flat to be told from their support
            flat = box(rng.uniform(0.1, 0.45), rng.uniform(0.1, 0.3), rng.uniform(0.02, 0.09))
            room.things[number].solids.append(flat.moved(u, v, top, yaw))
        else:
            room.things.append(furniture.top_clutter(rng).moved(u, v, top, yaw))


def _worktop(room: Room) -> None:
    rng = room.rng
    wall = room.walls[rng.integers(len(room.walls))]
    top = furniture.worktop(rng, wall.length * rng.uniform(0.5, 0.97))
    x, y = wall.at(wall.length / 2, top.bounds[1, 1])
    if room.put(top, pose := (x, y, wall.yaw)):
        _litter(room, top, pose, len(room.things) - 1)


def _sofa(room: Room) -> None:
    rng = room.rng
    if (pose := room.place(furniture.sofa(rng), 0.8)) and rng.random() < 0.7:
        table, pose = furniture.table(rng, low=True), _beside(pose, 0, rng.uniform(1, 1.4))
        if room.put(table, pose):
            _litter(room, table, pose, len(room.things) - 1)


def _cabinet(room: Room) -> None:
    rng, cabinet = room.rng, furniture.cabinet(room.rng)
    if (pose := room.place(cabinet, 0.95)) and cabinet.bounds[1, 2] < 1.4:
        _litter(room, cabinet, pose, len(room.things) - 1)
        if cabinet.bounds[1, 2] < 1 and rng.random() < 0.25:  # another hangs above it
            hung = box(2 * cabinet.bounds[1, 0], 0.35, (1.45, rng.uniform(1.9, 2.2)))
            x, y, yaw = _beside(pose, 0, cabinet.bounds[0, 1] + 0.12)
            room.things.append(Thing("cabinet", [hung.moved(x, y, 0, yaw)]))


def _chairs(room: Room) -> None:
    """One chair, or a row of them."""
    rng, chair = room.rng, furniture.chair(room.rng)
    if pose := room.place(chair, 0.5):
        for _ in range(rng.choice(4, p=[0.7, 0.15, 0.1, 0.05])):
            pose = _beside(pose, 2 * chair.bounds[1, 0] + rng.uniform(0.03, 0.3), 0)
            room.put(chair, _beside(pose, 0, rng.uniform(0, 0.1), rng.normal(0, 0.15)))
