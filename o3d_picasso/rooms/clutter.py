"""The small and shapeless things that lie about in a room."""

from numpy.random import Generator

from o3d_picasso.rooms.solids import Solid, Thing, box, one_of, post


def heap(rng: Generator, size: float, z: float = 0) -> list[Solid]:
    """Bags, clothes, leaves: anything shapeless."""
    u = rng.uniform
    lumps = []
    for _ in range(rng.integers(1, 7)):
        width, depth, height = u(0.3, 1, 3) * size
        lump, (x, y) = box(width, depth, height, size, size, u(-1, 1)), u(-0.3, 0.3, 2) * size
        lumps.append(lump.moved(x, y, z + u(0.2, 0.7) * size, u(0, 7)))
    return lumps


def floor_clutter(rng: Generator) -> Thing:
    u, kind = rng.uniform, rng.random()
    if kind < 0.3:  # a bin
        parts = [post(0, 0, (0, u(0.25, 0.7)), u(0.22, 0.4), one_of(rng, [0.04, 1]))]
    elif kind < 0.55:
        parts = [box(u(0.15, 0.6), u(0.15, 0.45), (0, u(0.12, 0.5)), u(0.01, 0.06))]
    elif kind < 0.75:
        parts = heap(rng, u(0.2, 0.6))
    elif kind < 0.83:  # a person
        hip = u(0.75, 0.95)
        parts = [post(x, u(-0.1, 0.1), (0, hip), 0.17, 1) for x in (-0.1, 0.1)]
        parts += [post(x, u(-0.1, 0.1), (hip, hip + 0.55), 0.1, 1) for x in (-0.25, 0.25)]
        parts.append(box(u(0.35, 0.45), 0.26, (hip - 0.1, hip + 0.6), 0.1, 1))
        parts.append(box(0.17, 0.2, (hip + 0.58, hip + 0.84), 1, 1))
    else:  # a plant, a lamp or a coat stand
        height = u(0.5, 1.5)
        parts = [post(0, 0, (0, u(0.03, 0.35)), 0.3, 1), post(0, 0, (0, height), 0.04)]
        parts += heap(rng, u(0.25, 0.55), height - 0.1)
    return Thing("clutter", parts)


def top_clutter(rng: Generator) -> Thing:
    """What stands on a table or a cabinet."""
    u, kind = rng.uniform, rng.random()
    if kind < 0.22:  # a screen
        width, foot = u(0.35, 0.75), u(0.02, 0.18)
        parts = [box(width, u(0.03, 0.07), (foot, foot + 0.6 * width), lean=u(0, 0.2))]
        parts.append(post(0, -0.03, (0, foot + 0.1), 0.06))
    elif kind < 0.38:  # a lamp
        shade = u(0.2, 0.45)
        parts = [post(0, 0, (0, shade), u(0.04, 0.18), 1)]
        parts.append(post(0, 0, (shade, shade + u(0.15, 0.28)), u(0.2, 0.4), 1))
    elif kind < 0.58:
        parts = [post(0, 0, (0, u(0.09, 0.35)), u(0.06, 0.16), 1)]
    elif kind < 0.8:
        parts = [box(u(0.15, 0.45), u(0.12, 0.35), (0, u(0.07, 0.3)))]
    else:
        parts = heap(rng, u(0.12, 0.3))
    return Thing("clutter", parts)


def wall_clutter(rng: Generator) -> Thing:
    """A screen, or coats and towels on hooks, with the wall towards -y."""
    u, top = rng.uniform, rng.uniform(1.2, 1.9)
    if rng.random() < 0.35:
        width = u(0.6, 1.4)
        return Thing("clutter", [box(width, u(0.08, 0.16), (top - 0.56 * width, top))])
    parts = [
        box(u(0.15, 0.45), u(0.08, 0.25), (top - u(0.4, 1), top), 0.06, 1).moved(0.25 * hook)
        for hook in range(rng.integers(1, 4))
    ]
    return Thing("clutter", parts)
