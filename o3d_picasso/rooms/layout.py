"""Arranges furniture as people do: along the walls, chairs around tables, and things on things."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from o3d_picasso.rooms import clutter, fittings, furniture
from o3d_picasso.rooms.library import Library
from o3d_picasso.rooms.room import Pose, Room, beside
from o3d_picasso.rooms.solids import Thing, box, one_of

SIDES = (-1, 1)


def _litter(room: Room, support: Thing, pose: Pose, density: float = 2.5) -> None:
    """Puts things on `support`: in a room of usual tidiness, `density` to the square metre."""
    rng, (x, y, _) = room.rng, support.bounds[1]
    for _ in range(rng.poisson(density * room.untidiness * (4 * x * y + 0.3))):
        along, across = rng.uniform(-0.75, 0.75, 2) * (x, y)
        if (top := support.top_at(along, across)) < 0.25:
            continue
        if support.name in ("bed", "sofa"):
            thing = Thing("clutter", clutter.heap(rng, rng.uniform(0.2, 0.5), -0.06))
        else:
            model = room.library.pick(rng, "clutter", (0, 0.8), (0, 0.75), (0, 0))
            thing = model or clutter.top_clutter(rng)
        room.add(thing, beside(pose, along, across, rng.normal(0, 0.5)), top)


def _chair(room: Room) -> Thing:
    return room.library.pick(room.rng, "chair", (0, 0.72)) or furniture.chair(room.rng)


def _seated(room: Room, table: Thing, by_wall: float, taken: float) -> None:
    """A table, or a few pushed together, with chairs at the share `taken` of their places."""
    rng, (width, depth, _) = room.rng, np.ptp(table.bounds, axis=0)
    # Papers and keyboards are too flat to be told from the table.
    for x, y in rng.uniform(-0.3, 0.3, (rng.poisson(2 * room.untidiness), 2)) * (width, depth):
        flat = box(rng.uniform(0.1, 0.4), rng.uniform(0.1, 0.3), rng.uniform(0.02, 0.07))
        table = table.plus(flat.moved(x, y, table.top_at(x, y), rng.normal(0, 0.5)))
    if not (first := room.place(table, by_wall)):
        return
    placed = [(first, len(room.things) - 1)]
    corner = (width + depth) / 2, (width - depth) / 2, np.pi / 2
    for step in (0, -depth, np.pi), (0, depth, np.pi), (width, 0, 0), corner:
        if rng.random() < 0.13 and room.put(table, pose := beside(first, *step)):
            placed.append((pose, len(room.things) - 1))
    chair, across = _chair(room), max(int(width / rng.uniform(0.55, 0.9)), 1)
    seats = [
        (((i + 0.5) / across - 0.5) * width, side * depth / 2, (side > 0) * np.pi)
        for i in range(across)
        for side in SIDES
    ]
    seats += [(side * width / 2, 0, side * np.pi / 2) for side in SIDES]
    untidy = rng.uniform(0.15, 1) ** 2
    for pose, number in placed:
        _litter(room, table, pose, 1.5 if taken > 0.5 else 3)
        for seat in seats:
            if rng.random() < taken:
                chair = _chair(room) if rng.random() < 0.3 * untidy else chair
                back = rng.uniform(-0.1, 0.2 + 0.6 * untidy)
                at = beside(beside(pose, *seat), rng.normal(0, 0.04), -back, rng.normal(0, untidy))
                room.put(chair, at, over=number)


def table(room: Room) -> None:
    model = room.library.pick(room.rng, "table", height=(0.65, 1.1))
    _seated(room, model or furniture.table(room.rng), 0.2, room.rng.uniform(0.5, 1))


def desk(room: Room) -> None:
    _seated(room, furniture.desk(room.rng), 0.75, 0.3)


def worktop(room: Room) -> None:
    wall = room.any_wall()
    top = furniture.worktop(room.rng, wall.length * room.rng.uniform(0.5, 0.97))
    x, y = wall.at(wall.length / 2, top.bounds[1, 1])
    if room.put(top, pose := (x, y, wall.yaw)):
        _litter(room, top, pose)


def chairs(room: Room) -> None:
    """One chair, or a row of them."""
    rng = room.rng
    chair = room.library.pick(rng, "chair") or furniture.chair(rng)
    if pose := room.place(chair, 0.5):
        for _ in range(rng.choice(4, p=[0.75, 0.15, 0.05, 0.05])):
            pose = beside(pose, 2 * chair.bounds[1, 0] + rng.uniform(0.03, 0.3), 0)
            room.put(chair, beside(pose, 0, rng.uniform(0, 0.1), rng.normal(0, 0.15)))


def _flanked(room: Room, thing: Thing, pose: Pose, small: Thing, chance: float) -> None:
    """Stands `small` on each side of `thing`, by its back."""
    x = thing.bounds[1, 0] + small.bounds[1, 0] + room.rng.uniform(0.02, 0.15)
    for side in SIDES:
        at = beside(pose, side * x, thing.bounds[0, 1] - small.bounds[0, 1])
        if room.rng.random() < chance and room.put(small, at):
            _litter(room, small, at, 4)


def sofa(room: Room) -> None:
    rng, u = room.rng, room.rng.uniform
    model = room.library.pick(rng, "sofa") if rng.random() < 0.6 else None  # they are few, and slim
    seat = model or furniture.sofa(rng)
    seat = seat.plus(*furniture.cushions(rng, seat))
    if not (pose := room.place(seat, 0.75)):
        return
    _litter(room, seat, pose, 0.25)
    low = room.library.pick(rng, "table", height=(0, 0.6)) or furniture.table(rng, low=True)
    at = beside(pose, u(-0.3, 0.3), seat.bounds[1, 1] + low.bounds[1, 1] + u(0.15, 0.6))
    if rng.random() < 0.65 and room.put(low, at):
        _litter(room, low, at, 2)
    _flanked(room, seat, pose, furniture.side_table(rng), 0.3)


def bed(room: Room) -> None:
    rng, u = room.rng, room.rng.uniform
    made = room.library.pick(rng, "bed") or furniture.bed(rng)
    if pose := room.place(made, 1):
        _litter(room, made, pose, 0.3)
        stand = room.library.pick(rng, "cabinet", (0, 0.6), (0, 0.7))
        _flanked(room, made, pose, stand or furniture.cabinet(rng, u(0.4, 0.7), u(0.5, 0.75)), 0.7)


def cabinet(room: Room) -> None:
    rng, u = room.rng, room.rng.uniform
    height = one_of(rng, [u(0.45, 0.7), u(0.75, 1.4), u(1.7, 2.3)], p=[0.25, 0.5, 0.25])
    made = room.library.pick(rng, "cabinet", (0.7, 3)) or furniture.cabinet(rng, u(0.4, 2), height)
    if not (pose := room.place(made, 0.97)):
        return
    _litter(room, made, pose)
    if rng.random() < 0.2:  # built-in storage is a row of the same
        for _ in range(rng.integers(1, 4)):
            room.put(made, pose := beside(pose, 2 * made.bounds[1, 0], 0))


def shelf(room: Room) -> None:
    rng = room.rng
    made = room.library.pick(rng, "shelf", (0.8, 3)) if rng.random() < 0.5 else None
    if pose := room.place(made := made or furniture.shelf(rng), 0.92):
        _litter(room, made, pose)


def things(room: Room) -> None:
    model = room.library.pick(room.rng, "clutter", (0.25, 2), (0.25, 2))
    room.place(model or clutter.floor_clutter(room.rng), 0.7)


def hangings(room: Room) -> None:
    model = room.library.pick(room.rng, "clutter", elevation=(0.3, 2.1))
    room.place(model or clutter.wall_clutter(room.rng), 1, hung=True)


def kitchen(room: Room) -> None:
    """Runs of units along adjoining walls, with a sink, a stove and a refrigerator among them."""
    rng, u = room.rng, room.rng.uniform
    height, bottom, top = u(0.86, 0.95), u(1.33, 1.52), min(u(2.05, 2.45), room.height)
    first, wanted = rng.integers(len(room.walls)), ["refrigerator", "sink", "stove"]
    for wall in (room.walls * 3)[first : first + rng.integers(2, 4)]:
        x = 0.0
        while (left := wall.length - x) > 0.3:
            kind = rng.choice(wanted) if wanted and left > 0.95 and rng.random() < 0.45 else "unit"
            width = u(0.8, 0.95) if kind == "sink" else left if left < 1.2 else u(0.4, 0.9)
            if kind == "refrigerator":
                made = room.library.pick(rng, kind) or fittings.refrigerator(rng)
            elif kind == "stove":
                made = fittings.stove(rng, height)
            else:
                made = fittings.base_unit(rng, width, height)
            width = 2 * made.bounds[1, 0]
            pose = beside(
                (wall.start[0], wall.start[1], wall.yaw), x + width / 2, -made.bounds[0, 1]
            )
            if not room.put(made, pose):
                x += 0.1
                continue
            x, wanted = x + width - 0.01, [each for each in wanted if each != kind]
            if kind == "sink":
                room.add(fittings.basin(rng, height, width - u(0.15, 0.4)), pose)
            elif kind == "unit":
                _litter(room, made, beside(pose, 0, -0.05), 3)
            lowest = bottom if kind == "unit" else 1.87 if kind == "refrigerator" else bottom + 0.3
            if rng.random() < 0.85:
                room.hang(fittings.wall_unit(rng, width, lowest, top), pose)
    if "refrigerator" in wanted:
        room.place(fittings.refrigerator(rng), 1)
    island = fittings.base_unit(rng, u(1, 2.2), height, u(0.6, 1))
    if rng.random() < 0.4 and (at := room.place(island, 0)):
        _litter(room, island, at)


def bathroom(room: Room) -> None:
    rng, u = room.rng, room.rng.uniform
    tub = room.library.pick(rng, "bathtub") if rng.random() < 0.3 else None
    tub = tub or fittings.bathtub(rng, min(u(1.45, 1.85), room.size.min() - 0.05))
    if rng.random() < 0.85 and (pose := room.place(tub, 1)) and rng.random() < 0.45:
        (half, front, _), width = tub.bounds[1], u(0.3, 1.4)
        drape = fittings.curtain(rng, width, u(0.1, 0.5), u(1.85, 2.05))
        room.add(drape, beside(pose, rng.choice(SIDES) * (half - width / 2), front))
    if rng.random() < 0.7:
        width, height = u(0.6, 1.7), u(0.76, 0.9)
        vanity = fittings.base_unit(rng, width, height, u(0.5, 0.6))
        if pose := room.place(vanity, 1):
            for x in [0] if width < 1.3 else [-width / 4, width / 4]:
                room.add(fittings.basin(rng, height, u(0.36, 0.5)), beside(pose, x, 0.02))
            for side in rng.choice(SIDES, rng.integers(3)):
                bottle = Thing("clutter", [box(0.07, 0.07, (0, u(0.1, 0.25)), 0.02, 1)])
                room.add(bottle, beside(pose, side * (width / 2 - 0.07), u(-0.2, 0)), height)
    else:
        room.place(room.library.pick(rng, "sink", elevation=(0, 1)) or fittings.washbasin(rng), 1)
    room.place(room.library.pick(rng, "toilet") or fittings.toilet(rng), 1)


Step = Callable[[Room], None]


class Use(NamedTuple):
    share: float  # of all rooms
    smallest: tuple[float, float]
    largest: tuple[float, float]
    always: tuple[Step, ...]
    sometimes: dict[Step, float]  # the mean number on 20 square metres


USES = {
    "office": Use(
        0.14,
        (2.4, 2.4),
        (8, 6),
        (desk,),
        {worktop: 0.2, desk: 2, table: 0.5, sofa: 0.15, cabinet: 1.5, shelf: 1.3, chairs: 1.2},
    ),
    "meeting room": Use(
        0.07,
        (4, 3.5),
        (9, 7),
        (table,),
        {worktop: 0.15, table: 2, cabinet: 0.6, shelf: 0.4, chairs: 1.5},
    ),
    "living room": Use(
        0.22,
        (3.5, 3),
        (7.5, 5.5),
        (sofa, cabinet),
        {sofa: 0.8, table: 0.4, desk: 0.15, cabinet: 0.8, shelf: 0.9, chairs: 0.9},
    ),
    "dining room": Use(0.05, (3.2, 3), (6, 5), (table,), {cabinet: 1.5, shelf: 0.5, chairs: 0.5}),
    "bedroom": Use(
        0.19,
        (3, 2.8),
        (6, 5),
        (bed, cabinet),
        {bed: 0.1, desk: 0.6, sofa: 0.15, cabinet: 1.3, shelf: 0.7, chairs: 0.6},
    ),
    "kitchen": Use(0.15, (2.6, 2.3), (6, 4.8), (kitchen,), {table: 0.8, chairs: 0.4, shelf: 0.2}),
    "bathroom": Use(0.15, (2.2, 1.6), (3.8, 3), (bathroom,), {cabinet: 0.4, hangings: 3}),
    "corridor": Use(0.03, (4, 1.1), (9, 2.2), (), {cabinet: 0.8, shelf: 0.4, chairs: 0.4}),
}


def furnish(library: Library, rng: Generator) -> Room:
    """A room of any use."""
    uses = list(USES.values())
    use = uses[rng.choice(len(uses), p=[each.share for each in uses])]
    room = Room(rng.uniform(use.smallest, use.largest), library, rng)
    crowding = rng.uniform(0.8, 1.7) * room.size.prod() / 20
    for step in use.always:
        step(room)
    for step, mean in [*use.sometimes.items(), (things, 1 + 3 * room.untidiness), (hangings, 0.9)]:
        for _ in range(rng.poisson(mean * crowding)):
            step(room)
    return room
