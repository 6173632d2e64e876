"""Furnished rooms that look like scans: a floor plan is furnished, then seen from inside."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Literal, get_args

import numpy as np
from numpy.random import Generator

from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan
from o3d_picasso.io.scan import numbered
from o3d_picasso.rooms import scanner as scanners
from o3d_picasso.rooms.fusion import Grid
from o3d_picasso.rooms.layout import furnish
from o3d_picasso.rooms.library import Library, read_library
from o3d_picasso.rooms.room import Room
from o3d_picasso.rooms.solids import CLASS_NAMES, STRUCTURE, turn
from o3d_picasso.threads import serial_blas

__all__ = ["CLASS_NAMES", "RESOLUTION", "Scanner", "generate_room"]

RESOLUTION = 0.028

Scanner = Literal["phone", "headset", "laser", "camera"]


@serial_blas()
def generate_room(
    seed: int | Sequence[int],
    resolution: float = RESOLUTION,
    scanner: Scanner = "phone",
    furniture: str | Path | None = None,
    take: int = 0,
) -> Scan:
    """Generates a furnished room, and scans it.

    Args:
        seed: Decides the room.
        resolution: About the smallest detail that a scanner sees, in metres.
        scanner: `phone` and `headset` give a mesh of the whole room, `laser` a cloud from one
            position, and `camera` one depth image as a mesh.
        furniture: A folder of Sweet Home 3D's libraries. Without it, furniture is made of boxes.
        take: Decides the scanner's places and faults, so that one room gives many scans.

    Returns:
        A scan with labels, instances and colours, in metres and with z up.
    """
    if scanner not in get_args(Scanner):
        raise InputError(f"scanner must be one of {', '.join(get_args(Scanner))}, not {scanner}")
    seeds = tuple(np.ravel(seed).tolist())
    room, grid = _built(seeds, resolution, furniture)
    rng = np.random.default_rng(np.random.SeedSequence(seeds, spawn_key=[take]))
    return _labelled(getattr(scanners, scanner)(room, grid, rng), room, rng)


@lru_cache(1)  # the takes of one room usually follow each other
def _built(
    seeds: tuple[int, ...], resolution: float, furniture: str | Path | None
) -> tuple[Room, Grid]:
    rng = np.random.default_rng(seeds)
    room = furnish(read_library(Path(furniture).expanduser()) if furniture else Library(), rng)
    return room, Grid.of(room, resolution * rng.uniform(0.85, 1.15))


def _labelled(scan: Scan, room: Room, rng: Generator) -> Scan:
    """Adds drift, a turn, colours that tell nothing of the class, and the labels."""
    assert scan.instances is not None
    u, things = rng.uniform, scan.instances
    points = scan.points + u(0, 0.015) * scanners.waves(scan.points, 0.6, rng)
    points = points @ (turn(u(0, 2 * np.pi)) @ turn(rng.normal(0, 0.004), 0)).T
    paints = rng.random((len(room.things), 3)) * 0.5 + u(0.1, 0.5, (len(room.things), 1))
    labels = np.array([*(CLASS_NAMES.index(thing.name) for thing in room.things), -1])[things]
    return replace(
        scan,
        points=points.astype(np.float32),
        colors=(paints[things] * (1 + 0.1 * scanners.waves(points, 2, rng)[:, :1])).clip(0, 1),
        labels=labels,
        class_names=CLASS_NAMES,
        instances=numbered(np.where(labels < len(STRUCTURE), -1, things)),
    )
