"""What is built into kitchens and bathrooms, and curtains. Lengths are in metres."""

import numpy as np
from numpy.random import Generator

from o3d_picasso.rooms.solids import SPACING, Solid, Surface, Thing, box, hollow, one_of, post

UNIT_DEPTH = 0.6


def curtain(rng: Generator, width: float, hem: float, rail: float) -> Thing:
    u = rng.uniform
    x, z = np.meshgrid(
        np.arange(-width / 2, width / 2, 0.6 * SPACING), np.arange(hem, rail, SPACING)
    )
    phase = 2 * np.pi * x / u(0.12, 0.32) + 1.5 * np.sin(u(3, 9) * x + u(0, 1.5) * z + u(0, 7))
    # The folds open towards the hem.
    y = u(0.02, 0.06) * np.sin(phase) * (1.2 - 0.6 * z / rail) + 0.02 * np.sin(u(2, 5) * x + z)
    return Thing("curtain", [Surface(np.stack([x, y, z], 2).reshape(-1, 3))])


def _handles(rng: Generator, width: float, front: float, z: float) -> list[Solid]:
    doors = max(round(width / rng.uniform(0.4, 0.6)), 1)
    return [
        box(0.1, 0.04, 0.02).moved(((door + 0.5) / doors - 0.5) * width, front, z)
        for door in range(doors)
    ]


def base_unit(rng: Generator, width: float, height: float, depth: float = UNIT_DEPTH) -> Thing:
    """A kitchen or bathroom cabinet, with its worktop."""
    rear, front = -depth / 2, depth / 2
    parts = [
        box(width, (rear, front - 0.1), (0, height)),
        box(width, (rear, front - 0.03), (0.1, height)),
        box(width, depth, (height - 0.04, height)),
    ]
    return Thing("cabinet", parts + _handles(rng, width, front - 0.03, height - 0.15))


def wall_unit(rng: Generator, width: float, bottom: float, top: float) -> Thing:
    """It hangs above a base unit that stands at the origin."""
    rear = -UNIT_DEPTH / 2
    body = box(width, (rear, rear + 0.34), (bottom, top))
    return Thing("cabinet", [body, *_handles(rng, width, rear + 0.34, bottom + 0.1)])


def stove(rng: Generator, height: float) -> Thing:
    parts = [box(0.74, 0.66, (0, height), 0.02), box(0.6, 0.05, 0.03).moved(0, 0.37, height - 0.18)]
    parts.append(box(0.74, 0.1, (height, height + rng.uniform(0.02, 0.25))).moved(y=-0.28))
    return Thing("clutter", parts)


def refrigerator(rng: Generator) -> Thing:
    u = rng.uniform
    width, depth, height = u(0.6, 0.92), u(0.66, 0.85), u(1.45, 1.85)
    parts = [box(width, depth, (0.03, height), u(0.01, 0.05), bend=-u(0, 0.15))]
    x, split = one_of(rng, [-0.42, 0, 0.42]) * width, height * u(0.4, 0.7)
    for z in (split - u(0.3, 0.6), split - 0.04), (split + 0.04, split + u(0.25, 0.5)):
        parts.append(post(x, depth / 2 + 0.03, z, 0.035))
    return Thing("refrigerator", parts)


def basin(rng: Generator, top: float, width: float) -> Thing:
    """A sink that is let into a top at that height, with its tap."""
    u = rng.uniform
    depth, corner, rim = (
        u(0.3, 0.4),
        one_of(rng, [0.06, 1]),
        top + one_of(rng, [0.008, 0.1], p=[0.85, 0.15]),
    )
    body = box(width + 0.08, depth + 0.08, (top - 0.03, rim), 0.01, corner)
    bowl = hollow(box(width, depth, (rim - u(0.12, 0.2), rim + 0.1), u(0.04, 0.1), corner))
    spout = rim + u(0.08, 0.28)
    tap = [post(0, -depth / 2 - 0.04, (top, spout), 0.04, 1)]
    tap.append(box(0.03, (-depth / 2 - 0.04, -0.05), 0.03).moved(z=spout))
    return Thing("sink", [body, bowl, *tap])


def washbasin(rng: Generator) -> Thing:
    """A sink on a pedestal, or on the wall."""
    u = rng.uniform
    top, width = u(0.78, 0.88), u(0.36, 0.52)
    parts = [box(width + 0.14, 0.5, (top - u(0.12, 0.2), top), 0.05, u(0.05, 0.3))]
    if rng.random() < 0.7:
        parts.append(post(0, -0.08, (0, top - 0.1), u(0.14, 0.24), 1))
    return Thing("sink", [*parts, *basin(rng, top, width).parts])


def toilet(rng: Generator) -> Thing:
    u = rng.uniform
    seat, length, rear = u(0.38, 0.46), u(0.44, 0.52), -0.35
    middle = rear + 0.2 + length / 2
    parts = [
        box(u(0.2, 0.28), (rear + 0.1, middle + 0.12), (0, seat - 0.1), 0.03, 0.12),
        box(0.35, length - 0.03, (seat - 0.24, seat), 0.11, 1).moved(y=middle),
        box(u(0.36, 0.4), length, (seat - 0.06, seat), 0.02, 1).moved(y=middle),
        box(0.28, (rear, middle), (seat - 0.12, seat - 0.02), 0.03),
    ]
    if rng.random() < 0.9:  # the tank
        parts.append(box(u(0.38, 0.52), (rear, rear + 0.2), (seat - 0.04, u(0.68, 0.84)), 0.03))
    if rng.random() < 0.35:  # the lid is up
        parts.append(hollow(box(0.24, length - 0.16, (seat - 0.2, 1), 0.1, 1).moved(y=middle)))
        parts.append(box(0.36, 0.04, (seat, seat + 0.42), 0.02, lean=0.08).moved(y=rear + 0.23))
    return Thing("toilet", parts)


def bathtub(rng: Generator, length: float) -> Thing:
    u = rng.uniform
    depth, height, rim = u(0.7, 0.9), u(0.36, 0.6), u(0.12, 0.22)
    body = box(length, depth, (0, height), u(0.01, 0.04), one_of(rng, [0, 0, 0, 0.3]))
    tub = box(length - rim, depth - rim, (u(0.05, 0.14), height + 0.2), u(0.08, 0.16), u(0.1, 0.35))
    return Thing("bathtub", [body, hollow(tub)])
