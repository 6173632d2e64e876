"""Scans a furnished room from inside, with the faults of a real scan."""

from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float, Float32, Int, Int16
from numpy.random import Generator

from o3d_picasso import ops
from o3d_picasso.io import Scan
from o3d_picasso.io.scan import numbered
from o3d_picasso.rooms import volume
from o3d_picasso.rooms.layout import Room
from o3d_picasso.rooms.shell import MARGIN
from o3d_picasso.rooms.solids import CLASS_NAMES, STRUCTURE, turn
from o3d_picasso.threads import serial_blas

BAND = 3  # cells around a solid in which distances are kept
WAVES = 10


@serial_blas()
def scan_room(room: Room, resolution: float, rng: Generator) -> Scan:
    cell = resolution * rng.uniform(0.85, 1.15)
    origin = -np.array([MARGIN, MARGIN, 3 * cell]) - cell * rng.random(3)
    distance, owner = _fuse(room, origin, cell)
    edges, points, normals = _crossings(distance)

    eyes, gazes, field, reach = _views(room, rng)
    sensor = (eyes - origin) / cell, gazes, field, reach / cell, rng.uniform(0, 0.3)
    kept = volume.seen(distance, points, normals, *sensor)
    # Dark and shiny patches leave holes, with frayed edges.
    darkness = _waves(points * cell, rng.uniform(1, 6), rng)[:, 0] + rng.normal(
        0, 0.08, len(points)
    )
    kept &= darkness < rng.uniform(1.6, 3.6)
    edges, points = edges[kept], points[kept] * cell + origin
    ends = edges[:, 0], edges[:, 0] + np.array(distance.strides)[edges[:, 1]] // distance.itemsize
    outward = distance.flat[ends[0]] < 0
    mesh = _surface_net(edges, points, outward, distance.shape)
    things = np.empty(len(mesh.points), np.int32)
    things[mesh.triangles.T] = np.tile(owner.flat[np.where(outward, *ends)], 2)
    return _finish(replace(mesh, instances=things), room, rng)


def _fuse(
    room: Room, origin: Float[np.ndarray, "3"], cell: float
) -> tuple[Float32[np.ndarray, "X Y Z"], Int16[np.ndarray, "X Y Z"]]:
    """The distance to the nearest thing, and its number."""
    shape = ((np.append(room.size, room.height) - 2 * origin) / cell).astype(int)
    distance, owner = np.full(shape, BAND, np.float32), np.zeros(shape, np.int16)
    for number, thing in enumerate(room.things):
        for solid in thing.solids:
            centre, reach = (solid.centre - origin) / cell, solid.reach / cell + BAND
            bounds = np.clip([centre - reach, centre + reach + 1], 0, shape).astype(np.int32)
            form = solid.half / cell, solid.axes, solid.rounding / cell, solid.corner / cell
            volume.add_solid(distance, owner, number, bounds, centre, *form, solid.bend * cell)
    return distance, owner


def _crossings(
    distance: Float32[np.ndarray, "X Y Z"],
) -> tuple[Int[np.ndarray, "E 2"], Float[np.ndarray, "E 3"], Float[np.ndarray, "E 3"]]:
    """The grid edges that the surface cuts, as node and axis; where it does; and its normals."""
    flat, steps = distance.ravel(), np.array(distance.strides) // distance.itemsize
    solid = flat < 0
    nodes = [np.flatnonzero(solid[:-step] != solid[step:]) for step in steps]
    node, axis = np.concatenate(nodes), np.repeat(range(3), [len(each) for each in nodes])
    at = np.column_stack(np.unravel_index(node, distance.shape))
    inner = ((at > 0) & (at < np.array(distance.shape) - 2)).all(1)
    node, axis, points = node[inner], axis[inner], at[inner].astype(float)
    near, far = flat[node], flat[node + steps[axis]]
    points[np.arange(len(node)), axis] += near / (near - far)
    outside = np.where(near < 0, node + steps[axis], node)[:, None]
    normals = (flat[outside + steps] - flat[outside - steps]).astype(float)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-9
    return np.column_stack([node, axis]), points, normals


def _surface_net(
    edges: Int[np.ndarray, "E 2"],
    points: Float[np.ndarray, "E 3"],
    outward: np.ndarray,
    shape: tuple[int, ...],
) -> Scan:
    """A quad across each edge joins the four cells around it, each at the mean of its crossings."""
    steps = np.array([shape[1] * shape[2], shape[2], 1])
    node, (u, v) = edges[:, 0], (steps[(edges[:, 1] + shift) % 3] for shift in (1, 2))
    cells = np.column_stack([node - u - v, node - v, node, node - u])
    quads = numbered(np.where(outward[:, None], cells, cells[:, ::-1]).ravel())
    sums = np.column_stack([np.bincount(quads, column.repeat(4)) for column in points.T])
    quads = quads.reshape(-1, 4)
    faces = np.concatenate([quads[:, :3], quads[:, [0, 2, 3]]])
    return Scan(sums / np.bincount(quads.ravel())[:, None], faces)


def _views(
    room: Room, rng: Generator
) -> tuple[Float[np.ndarray, "V 3"], Float[np.ndarray, "V 3"], float, float]:
    """Eyes, their gazes, the cosine of half their field of view, and their range."""
    tripod = rng.random() < 0.2
    count = rng.integers(2, 7) if tripod else int(room.size.prod() * rng.uniform(1.5, 5)) + 20
    spots, lowest = room.free_spots(), rng.choice([0.3, 1.05])  # some look under the tables
    eyes = np.column_stack([rng.choice(spots, count), rng.uniform(lowest, 1.8, count)])
    yaw = rng.uniform(0, 2 * np.pi, count)
    pitch = rng.normal(rng.uniform(-0.5, -0.05), rng.uniform(0.15, 0.55), count)
    gazes = np.column_stack(
        [np.cos(yaw) * np.cos(pitch), np.sin(yaw) * np.cos(pitch), np.sin(pitch)]
    )
    return (eyes, gazes, -1.0, 30.0) if tripod else (eyes, gazes, 0.82, rng.uniform(3, 5))


def _waves(
    points: Float[np.ndarray, "N 3"], frequency: float, rng: Generator
) -> Float32[np.ndarray, "N 3"]:
    """Three smooth random fields of unit variance."""
    phases = points.astype(np.float32) @ (frequency * rng.standard_normal((3, WAVES), np.float32))
    phases += 2 * np.pi * rng.random(WAVES, np.float32)
    return np.sin(phases) @ (rng.choice([-1, 1], (WAVES, 3)) * np.sqrt(2 / WAVES)).astype(
        np.float32
    )


def _finish(mesh: Scan, room: Room, rng: Generator) -> Scan:
    """Adds drift and noise, simplifies flat parts as scanning software does, and labels the rest."""
    assert mesh.instances is not None
    u, points = rng.uniform, mesh.points
    names = [thing.name for thing in room.things]
    roughness = np.array([u(2, 6) if name == "window" else u(0.5, 2) for name in names])
    noise = _waves(points, 9, rng) + _waves(points, 25, rng) + rng.normal(0, 0.6, points.shape)
    points = points + u(0, 0.02) * _waves(points, 0.6, rng)
    # Where the sensor saw badly, on glossy floors and under furniture, the surface is crumpled.
    poor = _waves(points, u(1, 3), rng)[:, :1] + u(0, 0.9) * (points[:, 2:] < 1)
    crumpled = u(0, 0.022) * (poor - u(0.6, 2)).clip(0, 1)
    points += (u(0.0004, 0.005) * roughness[mesh.instances, None] + crumpled) * noise
    points = points @ (turn(u(0, 2 * np.pi)) @ turn(rng.normal(0, 0.006), 0)).T
    coarse = ops.decimate(
        torch.from_numpy(points).float(),
        torch.from_numpy(mesh.triangles),
        int(len(points) / u(1.2, 3)),
    )
    points, things = coarse.vertices.numpy(), mesh.instances[coarse.representatives]
    paints = rng.random((len(names), 3)) * 0.5 + u(0.1, 0.5, (len(names), 1))
    labels = np.array([CLASS_NAMES.index(name) for name in names])[things]
    return Scan(
        points=points,
        faces=coarse.faces.numpy(),
        colors=(paints[things] * (1 + 0.1 * _waves(points, 2, rng)[:, :1])).clip(0, 1),
        labels=labels,
        class_names=CLASS_NAMES,
        instances=numbered(np.where(labels < len(STRUCTURE), -1, things)),
    )
