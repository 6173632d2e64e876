"""A room that is being furnished, and the ways to find a thing its place."""

import numpy as np
from jaxtyping import Float
from numpy.random import Generator

from o3d_picasso.rooms.library import Library
from o3d_picasso.rooms.shell import Wall, build_wall, floor_and_ceiling, floor_plan
from o3d_picasso.rooms.solids import STRUCTURE, Thing, one_of, turn

CELL = 0.08  # of the map of the floor
FREE, OUTSIDE, DOORWAY = -1, -2, -3
ATTEMPTS = 12

Pose = tuple[float, float, float]  # x, y and yaw


def beside(pose: Pose, x: float, y: float, yaw: float = 0) -> Pose:
    """A pose that is given in the frame of another."""
    x, y, _ = turn(pose[2]) @ (x, y, 0)
    return pose[0] + x, pose[1] + y, pose[2] + yaw


class Room:
    def __init__(self, size: Float[np.ndarray, "2"], library: Library, rng: Generator) -> None:
        self.rng, self.library, self.size, self.walls = rng, library, size, floor_plan(size, rng)
        self.height = one_of(rng, [rng.uniform(2.3, 2.9), rng.uniform(2.9, 4.2)], p=[0.75, 0.25])
        self.untidiness = rng.uniform(0.1, 1.4) ** 2
        self.things = floor_and_ceiling(size, self.height, rng)
        self.things += [
            thing for wall in self.walls for thing in build_wall(wall, self.height, rng)
        ]
        # A cell lies inside if the walls wind around it.
        x, y = (np.indices((size / CELL).astype(int) + 1) + 0.5) * CELL
        corners = np.array([wall.start for wall in self.walls])
        towards = corners @ [1, 1j] - (x + 1j * y)[..., None]
        inside = np.angle(np.roll(towards, -1, 2) / towards).sum(2) > np.pi
        self.occupant = np.where(inside, FREE, OUTSIDE)
        for door in (thing for thing in self.things if thing.name == "door"):
            (x0, y0, _), (x1, y1, _) = door.bounds[0] - 0.1, door.bounds[1] + 0.1
            self.occupant[inside & (x > x0) & (x < x1) & (y > y0) & (y < y1)] = DOORWAY

    def free_spots(self) -> Float[np.ndarray, "K 2"]:
        """Where someone can stand."""
        return (np.argwhere(np.isin(self.occupant, (FREE, DOORWAY))) + 0.5) * CELL

    def any_wall(self) -> Wall:
        lengths = np.array([wall.length for wall in self.walls])
        return self.walls[self.rng.choice(len(lengths), p=lengths / lengths.sum())]

    def add(self, thing: Thing, pose: Pose, z: float = 0) -> None:
        self.things.append(thing.moved(pose[0], pose[1], z, pose[2]))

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
        self.add(thing, pose)
        return True

    def hang(self, thing: Thing, pose: Pose) -> bool:
        """Adds `thing` unless it would meet a window, a door or any furniture."""
        low, high = thing.moved(pose[0], pose[1], 0, pose[2]).bounds
        for other in self.things:
            margin = 0.1 if other.name == "window" else -0.02
            overlaps = (low < other.bounds[1] + margin) & (high > other.bounds[0] - margin)
            if other.name not in STRUCTURE and overlaps.all():
                return False
        self.add(thing, pose)
        return True

    def place(self, thing: Thing, by_wall: float, hung: bool = False) -> Pose | None:
        """Finds it a place: against a wall, with the probability `by_wall`."""
        rng, against = self.rng, self.rng.random() < by_wall
        half = thing.bounds[1, 0]
        for _ in range(ATTEMPTS):
            wall = self.any_wall()
            if wall.length < 2 * half:
                continue
            gap = 0 if hung else rng.uniform(0.01, 0.1) if against else rng.uniform(0.6, 3)
            # Much furniture ends up in a corner.
            along = np.clip(rng.uniform(0, wall.length), half + 0.02, wall.length - half - 0.02)
            x, y = wall.at(along, gap - thing.bounds[0, 1])
            askew = rng.normal(0, 0.01) if against or rng.random() < 0.6 else rng.uniform(0, 7)
            if (self.hang if hung else self.put)(thing, pose := (x, y, wall.yaw + askew)):
                return pose
        return None
