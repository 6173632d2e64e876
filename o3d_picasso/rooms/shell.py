"""A room's floor plan, and the walls, openings and ceiling that stand on it."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from numpy.random import Generator

from o3d_picasso.rooms.clutter import heap
from o3d_picasso.rooms.fittings import curtain
from o3d_picasso.rooms.solids import Solid, Thing, box, one_of

MARGIN = 0.45  # how much of the outside can be seen


@dataclass(frozen=True, eq=False)
class Wall:
    """In its own frame it runs along x from the origin, and the room lies towards +y."""

    start: Float[np.ndarray, "2"]
    length: float
    yaw: float

    def at(self, x: float, y: float) -> Float[np.ndarray, "2"]:
        cos, sin = np.cos(self.yaw), np.sin(self.yaw)
        return self.start + np.array([x * cos - y * sin, x * sin + y * cos])


def floor_plan(size: Float[np.ndarray, "2"], rng: Generator) -> list[Wall]:
    """A rectangle, anticlockwise, some of whose corners are notched or cut off."""
    rectangle, corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * size, []
    for i, corner in enumerate(rectangle):
        back, ahead = (
            (rectangle[j % 4] - corner) * rng.uniform(0.06, 0.42) for j in (i - 1, i + 1)
        )
        shapes = [[0 * back], [back, back + ahead, ahead], [back, ahead]]
        corners += [corner + step for step in shapes[rng.choice(3, p=[0.8, 0.17, 0.03])]]
    runs = np.roll(corners, -1, 0) - corners
    return [
        Wall(start, float(np.hypot(x, y)), float(np.arctan2(y, x)))
        for start, (x, y) in zip(corners, runs, strict=True)
    ]


def build_wall(wall: Wall, height: float, rng: Generator) -> list[Thing]:
    u = rng.uniform
    depth, skirting = (-u(0.1, 0.35), 0.0), u(0, 0.03)
    masonry, things, x = [], [], 0.0

    def stretch(start: float, stop: float) -> None:
        masonry.append(box((start, stop), depth, (-0.1, height + 0.1), 0))
        masonry.append(box((start, stop), (-0.05, skirting), (0, 0.1)))

    while True:
        is_door = rng.random() < 0.45
        start, width = x + u(0.15, 4), u(0.7, 1.05) if is_door else u(0.6, 2.4)
        if start + width > wall.length - 0.1:
            break
        sill = 0.0 if is_door else one_of(rng, [u(0.6, 1.1), u(0.05, 0.5)], p=[0.8, 0.2])
        lintel = min(u(1.95, 2.2) if is_door else u(1.9, 3.2), height - 0.08)
        stretch(x, start)
        x = start + width
        for z in [(lintel, height + 0.1)] + [(-0.1, sill)] * (not is_door):
            masonry.append(box((start - 0.05, x + 0.05), depth, z, 0))
        made = _door(width, lintel, rng) if is_door else _window(width, sill, lintel, depth[0], rng)
        things += [thing.moved(start) for thing in made]
    stretch(x, wall.length)
    if x == 0 and wall.length > 1.2:
        masonry += [_relief(wall.length, height, rng) for _ in range(rng.integers(3))]
    x, y = wall.start
    return [thing.moved(x, y, 0, wall.yaw) for thing in (Thing("wall", masonry), *things)]


def _relief(length: float, height: float, rng: Generator) -> Solid:
    """A pilaster, a duct or a board. Shape alone does not tell these from the wall."""
    u, kind = rng.uniform, rng.random()
    if kind < 0.2:
        return box(u(0.2, 0.6), u(0.1, 0.6), (0, height)).moved(u(0.2, length - 0.2))
    if kind < 0.3:
        return box((0, length), u(0.06, 0.2), u(0.06, 0.2)).moved(z=u(0.2, height))
    width = u(0.4, min(length - 0.3, 2.6))
    board = box((0, width), u(0.03, 0.08), u(0.4, 1.3))
    return board.moved(u(0.1, length - width - 0.1), 0, u(1.3, 1.7))


def _frame(width: float, bottom: float, top: float, y: tuple[float, float]) -> list[Solid]:
    jambs = [box(0.09, y, (bottom, top)).moved(x) for x in (0, width)]
    return [*jambs, box((0, width), y, 0.09).moved(z=top)]


def _door(width: float, height: float, rng: Generator) -> list[Thing]:
    u = rng.uniform
    parts = _frame(width, 0, height, (-0.12, u(0.01, 0.04)))
    if rng.random() < 0.85:
        leaf = [
            box((0, width), 0.045, (0, height)),
            box(0.13, 0.16, 0.04).moved(width - 0.12, 0, 1),
        ]
        angle, recess = one_of(rng, [0, u(0.7, 2.6)], p=[0.6, 0.4]), u(0.02, 0.12)
        parts += [part.moved(y=0.03 if angle else -recess, yaw=angle) for part in leaf]
    return [Thing("door", parts)]


def _window(width: float, sill: float, top: float, outside: float, rng: Generator) -> list[Thing]:
    u = rng.uniform
    y = min(outside * u(0.3, 1), -0.09)
    plane = (y, y + 0.06)
    parts = _frame(width, sill, top, plane)
    parts.append(box((0, width), (y, u(0, 0.08)), 0.04).moved(z=sill))
    panes = int(width / u(0.6, 1.5)) + 1
    parts += [box(0.08, plane, (sill, top)).moved(width * i / panes) for i in range(1, panes)]
    if rng.random() < 0.65:  # a blind: glass itself is not seen
        parts.append(box((0, width), plane, (max(sill, u(-2, top - 0.2)), top)))
    for _ in range(rng.poisson(u(0, 2) ** 2 * width / 2)):  # but reflections in it are
        parts += [
            lump.moved(u(0, width), y - u(0, 0.2)) for lump in heap(rng, u(0.08, 0.3), u(sill, top))
        ]
    things = [Thing("window", parts)]
    if sill > 0.6 and rng.random() < 0.3:
        radiator = box((0.1, width - 0.1), (0.04, u(0.1, 0.22)), (0.12, sill - 0.1), 0.02)
        things.append(Thing("clutter", [radiator]))
    if rng.random() < 0.45:
        hem, rail = one_of(rng, [u(0.03, 0.2), sill - 0.1], p=[0.7, 0.3]), top + u(0.05, 0.2)
        drawn = width / 2 + 0.2 if rng.random() < 0.5 else min(u(0.3, 0.8), width / 2)
        for x in drawn / 2 - 0.2, width + 0.2 - drawn / 2:
            things.append(curtain(rng, drawn, hem, rail).moved(x, u(0.1, 0.16)))
    return things


def floor_and_ceiling(size: Float[np.ndarray, "2"], height: float, rng: Generator) -> list[Thing]:
    u = rng.uniform
    x, y = ((-1.0, side + 1) for side in size)
    floor, ceiling, lamps = [box(x, y, (-1, 0))], [box(x, y, (height, height + 1))], []
    for _ in range(rng.poisson(u(0, 1) ** 3 * size.prod())):  # cables, and traces of thin legs
        trace = box(u(0.04, 0.4), u(0.03, 0.1), u(0.03, 0.16), 0.05, lean=u(-1, 1), bend=u(-2, 2))
        floor.append(trace.moved(size[0] * rng.random(), size[1] * rng.random(), 0, u(0, 7)))
    if rng.random() < 0.3:  # a rug
        floor.append(box(u(1, 3), u(1, 2), u(0.02, 0.05)).moved(*size * u(0.3, 0.7, 2)))
    if rng.random() < 0.35:  # beams, ducts or a soffit
        beam = box(u(0.15, 0.9), y, (height - u(0.08, 0.4), height))
        ceiling += [beam.moved(at) for at in np.arange(u(0, 2), size[0], u(1, 6))]
    for _ in range(rng.integers(5)):
        at, drop = size * u(0.15, 0.85, 2), one_of(rng, [0, u(0.2, max(0.25, height - 2.1))])
        lamp = box(u(0.15, 1.5), u(0.12, 0.5), u(0.06, 0.2), 0.03, u(0, 0.3))
        lamp = lamp.moved(at[0], at[1], height - drop, rng.integers(2) * np.pi / 2)
        if drop:
            lamps.append(Thing("clutter", [lamp]))
        else:
            ceiling.append(lamp)
    return [Thing("floor", floor), Thing("ceiling", ceiling), *lamps]
