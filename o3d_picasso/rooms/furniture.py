"""Random furniture, in metres."""

from itertools import product

import numpy as np
from numpy.random import Generator

from o3d_picasso.rooms.solids import Solid, Thing, box, one_of, post

SIDES = (-1, 1)


def _legs(width: float, depth: float, height: float, thickness: float) -> list[Solid]:
    x, y = (width - thickness) / 2, (depth - thickness) / 2
    return [post(i * x, j * y, (0, height), thickness) for i, j in product(SIDES, SIDES)]


def _star(rng: Generator, height: float) -> list[Solid]:
    spoke, start = box((0, rng.uniform(0.25, 0.34)), 0.04, (0.04, 0.1)), rng.uniform(0, 7)
    spokes = [spoke.moved(yaw=start + 2 * np.pi * i / 5) for i in range(5)]
    return [post(0, 0, (0.08, height), 0.055, 1), *spokes]


def chair(rng: Generator) -> Thing:
    u = rng.uniform
    kind = rng.choice(
        ["office", "legged", "sled", "armchair", "stool"], p=[0.4, 0.3, 0.1, 0.14, 0.06]
    )
    soft = kind == "armchair"
    width, depth = (u(0.55, 0.8), u(0.55, 0.75)) if soft else (u(0.38, 0.54), u(0.38, 0.52))
    height, pad = u(0.38, 0.56), u(0.12, 0.33) if soft else u(0.025, 0.1)
    seat = (height - pad, height)
    parts = [box(width, depth, seat, pad / 2.5, u(0.02, 0.2), lean=u(-0.02, 0.12))]
    if kind == "office" or (soft and pad < 0.2):
        base = _star(rng, seat[0])
    elif kind == "sled":
        base = [box(0.03, depth, (0, 0.03)).moved(side * width / 2) for side in SIDES]
        base += _legs(width, depth, seat[0], 0.03)[1::2]
    else:
        base = _legs(width, depth, seat[0], u(0.02, 0.05))
    parts += base if rng.random() < 0.65 else []  # thin, dark or shiny parts often go unseen
    if kind == "stool":
        return Thing("chair", parts)

    gap = 0.0 if soft or rng.random() < 0.4 else u(0.04, 0.2)
    top, lean = height + gap + u(0.2, 0.45) + (rng.random() < 0.3) * u(0, 0.3), u(0.02, 0.35)
    thickness, rear = u(0.08, 0.18) if soft else u(0.025, 0.08), -depth / 2
    back = box(
        width * u(0.8, 1.05), thickness, (height + gap, top), thickness / 2, 0, lean, u(0, 1.2)
    )
    parts.append(back.moved(y=rear - lean * (top - height) / 2))
    if gap and rng.random() < 0.7:
        for x in [0] if kind == "office" else [-width / 2.3, width / 2.3]:
            parts.append(post(x, rear - 0.02, (seat[0], height + gap + 0.05), u(0.03, 0.06)))
    if soft or rng.random() < 0.35:
        level, wide = height + u(0.12, 0.25), u(0.06, 0.16) if soft else u(0.04, 0.07)
        arm = box(
            wide, (rear, depth * u(0.2, 0.5)), (seat[0] if soft else level - 0.04, level), 0.04
        )
        for x in -width / 2, width / 2:
            parts += [arm.moved(x), post(x, 0, (seat[0], level - 0.02), 0.035)]
    return Thing("chair", parts)


def table(rng: Generator, low: bool = False) -> Thing:
    u = rng.uniform
    width, depth = (u(0.45, 1.3), u(0.45, 0.7)) if low else (u(0.7, 2.8), u(0.65, 1.6))
    height, corner = u(0.35, 0.55) if low else u(0.68, 0.82), one_of(rng, [0, 0, 0.05, 0.3, 1])
    under = height - u(0.02, 0.06)
    parts, kind = [box(width, depth, (under, height), corner=corner)], rng.random()
    if kind < 0.6:
        inset = u(0, 0.2) + 0.6 * min(corner, depth / 2, width / 2)
        parts += _legs(width - inset, depth - inset, under, u(0.03, 0.08))
        if rng.random() < 0.4:
            parts.append(box(width - inset, depth - inset, (under - u(0.04, 0.1), under)))
    elif kind < 0.8:
        for x in [0] if width < 1.4 else [-width / 3.5, width / 3.5]:
            foot = box(u(0.1, 0.5), 0.6 * depth, (0, 0.04), corner=1)
            parts += [post(x, 0, (0, under), u(0.06, 0.2), 1), foot.moved(x)]
    else:
        panel = box(u(0.03, 0.08), depth * u(0.5, 1), (0, under))
        parts += [panel.moved(side * width * 0.42) for side in SIDES]
    if low and rng.random() < 0.4:
        parts.append(box(width - 0.1, depth - 0.1, 0.03, corner=corner).moved(z=u(0.08, 0.2)))
    elif rng.random() < 0.12:  # a cloth
        parts.append(box(width, depth, (height - u(0.15, 0.3), height), 0.02, corner))
    return Thing("table", parts)


def side_table(rng: Generator) -> Thing:
    u = rng.uniform
    width, height, corner = u(0.4, 0.65), u(0.45, 0.68), one_of(rng, [0, 1])
    top = box(width, width, (height - u(0.03, 0.14), height), corner=corner)
    span = width * (0.7 if corner else 0.95)
    return Thing("table", [top, *_legs(span, span, height, 0.04)])


def desk(rng: Generator) -> Thing:
    u = rng.uniform
    width, depth, height = u(1, 2.1), u(0.55, 0.9), u(0.68, 0.8)
    under = height - u(0.02, 0.05)
    parts = [box(width, depth, (under, height))]
    for side in SIDES:
        kind, x = rng.random(), side * (width / 2 - 0.03)
        if kind < 0.25:  # drawers
            parts.append(box((x, x - side * u(0.35, 0.5)), depth - 0.04, (u(0, 0.3), under)))
        elif kind < 0.5:
            parts.append(box(0.03, depth, (0, under)).moved(x))
        elif kind < 0.7:
            parts += [post(x, 0, (0, under), 0.06), box(0.06, depth, (0, 0.04)).moved(x)]
        else:
            parts += [post(x, j * (depth / 2 - 0.03), (0, under), u(0.03, 0.06)) for j in SIDES]
    if rng.random() < 0.3:
        parts.append(box(width, 0.03, (u(0.1, 0.45), under)).moved(y=0.05 - depth / 2))
    return Thing("table", parts)


def worktop(rng: Generator, length: float) -> Thing:
    """A narrow top that is fixed along a wall."""
    u = rng.uniform
    depth, height = u(0.25, 0.65), u(0.68, 0.92)
    parts = [box(length, depth, (height - u(0.03, 0.2), height))]
    for x in np.linspace(-length / 2, length / 2, rng.integers(4)):
        parts.append(box(0.04, depth - 0.05, (u(0, 0.5), height - 0.03)).moved(x))
    return Thing("table", parts)


def sofa(rng: Generator) -> Thing:
    u = rng.uniform
    width, depth, seat, soft = u(1.3, 2.7), u(0.8, 1.2), u(0.34, 0.52), u(0.03, 0.16)
    foot, rear, places = u(0, 0.15), -depth / 2, int(width / u(0.55, 0.9))
    parts = [box(width, depth, (foot, seat - 0.1), 0.03)]
    backrest = rear + u(0.12, depth - 0.62)
    parts.append(box(width, (rear, backrest), (foot, seat + u(0.2, 0.5)), soft))
    pads = [box(width / places, depth, (seat - 0.18, seat), soft)]
    if rng.random() < 0.6:
        back = box(width / places, 0.2, (seat, seat + u(0.2, 0.5)), 0.08, lean=u(0.1, 0.7))
        pads.append(back.moved(y=backrest + 0.08))
    parts += [c.moved(((i + 0.5) / places - 0.5) * width) for i in range(places) for c in pads]
    if rng.random() < 0.8:
        arm = box(u(0.08, 0.38), depth * u(0.8, 1), (foot, seat + u(0.05, 0.32)), soft)
        parts += [arm.moved(side * width / 2) for side in SIDES]
    if rng.random() < 0.25:
        parts.append(
            box((width / 2 - 0.8, width / 2), (0, depth / 2 + u(0.5, 0.9)), (foot, seat), soft)
        )
    return Thing("sofa", parts)


def cushions(rng: Generator, sofa: Thing) -> list[Solid]:
    u, (left, rear, _) = rng.uniform, sofa.bounds[0]
    return [
        box(u(0.35, 0.55), u(0.12, 0.2), u(0.3, 0.5), 0.1, 0.1, u(0.1, 0.8)).moved(
            u(-1, 1) * (left + 0.3), rear + u(0.3, 0.5), u(0.48, 0.62), u(-0.7, 0.7)
        )
        for _ in range(rng.integers(5))
    ]


def bed(rng: Generator) -> Thing:
    u = rng.uniform
    width, length, top = u(0.9, 2), u(1.9, 2.2), u(0.4, 0.78)
    head = -length / 2
    parts = [box(width, length, (u(0, 0.25), top), u(0.04, 0.12), 0.08)]
    for end, chance, height in (head, 0.8, top + u(0.25, 0.8)), (-head, 0.25, top + u(0, 0.25)):
        board = box(width, max(u(-0.2, 0.3), 0.06), (0, height))
        parts += [board.moved(y=end)] * (rng.random() < chance)
    for x in [0] if width < 1.3 else [-width / 4, width / 4]:
        pillow = box(u(0.5, 0.7), u(0.3, 0.45), u(0.1, 0.2), 0.1, 0.1, lean=-u(0, 0.9))
        parts.append(pillow.moved(x, head + 0.3, top + 0.07, u(-0.2, 0.2)))
    for _ in range(rng.integers(7)):  # folds in the cover
        fold = box(u(0.3, 0.8), u(0.1, 0.5), u(0.06, 0.2), 0.1, 1, bend=u(-1, 1))
        parts.append(fold.moved(u(-0.2, 0.2) * width, u(-0.3, 0.7), top, u(0, 7)))
    return Thing("bed", parts)


def cabinet(rng: Generator, width: float, height: float) -> Thing:
    u = rng.uniform
    depth, foot = u(0.35, 0.62), u(0, 0.15)
    parts = [box(width, depth, (foot, height))]
    if rng.random() < 0.7:
        parts.append(box(width - 0.05, depth - 0.1, (0, height)))
    else:
        parts += _legs(width, depth, foot + 0.02, 0.05)
    if height < 1.4 and rng.random() < 0.5:
        parts.append(box(width + 0.04, depth + 0.05, (height - 0.03, height)))
    columns, rows = max(int(width / 0.5), 1), rng.integers(1, 5)
    for column, row in product(range(columns), range(rows)):
        x, z = ((column + 0.5) / columns - 0.5) * width, foot + (row + 0.6) / rows * (height - foot)
        parts.append(box(0.12, 0.04, 0.02).moved(x, depth / 2, z))
    return Thing("cabinet", parts)


def shelf(rng: Generator) -> Thing:
    """Its books count as part of it, as they do in ScanNet and S3DIS."""
    u = rng.uniform
    width, depth, height = u(0.6, 2), u(0.25, 0.45), u(0.8, 2.2)
    levels = np.linspace(0.06, height, int(height / u(0.3, 0.45)) + 2)
    uprights = np.linspace(-width / 2, width / 2, int(width / u(0.5, 1.2)) + 2)
    parts = [box(width, depth, 0.025).moved(z=z) for z in levels]
    parts += [box(0.025, depth, (0, height)).moved(x) for x in uprights]
    parts += [box(width, 0.02, (0, height)).moved(y=-depth / 2)] * (rng.random() < 0.7)
    full = u(0.1, 1)
    for z, x in product(levels[:-1], np.arange(-width / 2, width / 2 - 0.15, 0.16)):
        if rng.random() < full:
            books = (
                (-depth / 2, depth * u(0, 0.45)),
                (z, z + u(0.4, 0.85) * (levels[1] - levels[0])),
            )
            parts.append(box((x, x + u(0.08, 0.17)), *books))
    return Thing("shelf", parts)
