"""Four kinds of scanner, each with the faults of its kind.

Each gives a scan in the room's own frame, with the number of each vertex's thing as its instance.
"""

import numpy as np
import torch
from jaxtyping import Bool, Float, Float32, Int
from numpy.random import Generator
from scipy import ndimage

from o3d_picasso import ops
from o3d_picasso.io import Scan
from o3d_picasso.rooms import volume
from o3d_picasso.rooms.fusion import Grid, Visibility
from o3d_picasso.rooms.room import Room
from o3d_picasso.rooms.solids import STRUCTURE, turn

WAVES = 10
VIEWS_TRIED = 8
FLAT = (*STRUCTURE, "door", "window")


def phone(room: Room, grid: Grid, rng: Generator) -> Scan:
    """Depth images fused along a walk: a fine mesh with holes, drift and some crumpled patches."""
    mesh, u = grid.surface(_walk(room, grid, rng)), rng.uniform
    points = mesh.points
    roughness = np.array([u(2, 6) if each.name == "window" else u(0.5, 2) for each in room.things])
    noise = waves(points, 9, rng) + waves(points, 25, rng) + rng.normal(0, 0.6, points.shape)
    # Where the sensor saw badly, on glossy floors and under furniture, the surface is crumpled.
    poor = waves(points, u(1, 3), rng)[:, :1] + u(0, 0.9) * (points[:, 2:] < 1)
    crumpled = max(u(-0.02, 0.02), 0) * (poor - u(0.6, 2)).clip(0, 1)
    mesh.points = points + (u(0.0003, 0.003) * roughness[mesh.instances, None] + crumpled) * noise
    return _simplified(mesh, u(1.2, 3))


def headset(room: Room, grid: Grid, rng: Generator) -> Scan:
    """A coarse and smooth mesh, which is often watertight, and whose furniture is often hollow."""
    u = rng.uniform
    coarse = grid.smoothed(room, u(0.03, 0.08), max(u(-0.1, 0.3), 0))
    if (kind := rng.random()) > 0.45:
        unevenness = _blotches(coarse.distance.shape, u(1.5, 5), rng) * u(0.1, 0.5)
        coarse = coarse.hollowed(room, (u(2, 3.2) + unevenness).clip(min=1.8))
    mesh = coarse.surface(_walk(room, coarse, rng) if kind < 0.25 else None)
    vertices, faces = torch.from_numpy(mesh.points).float(), torch.from_numpy(mesh.triangles)
    normals = ops.Mesh(vertices, faces).vertex_normals.numpy()
    # A headset flattens the walls, the floor and the ceiling, and leaves furniture lumpy and worn.
    is_lumpy = np.array([thing.name not in FLAT for thing in room.things])[mesh.instances, None]
    lumps = u(0, 0.012) * waves(mesh.points, u(3, 8), rng)[:, :1] - u(0, 0.02)
    mesh.points += u(0, 0.004) * waves(mesh.points, u(2, 7), rng) + is_lumpy * lumps * normals
    mesh.points -= 0.2 * coarse.cell * normals  # by which the coarse grid had swollen everything
    return _simplified(mesh, u(1.5, 6))


def laser(room: Room, grid: Grid, rng: Generator) -> Scan:
    """A cloud from one position: dense nearby, sparse far away, and with stray returns."""
    u = rng.uniform
    eye = _eye(room, grid, (0.5, 1.7), rng)
    yaw, pitch = np.meshgrid(
        np.arange(0, rng.choice([np.pi, 2 * np.pi], p=[0.3, 0.7]), u(0.008, 0.025)) + u(0, 7),
        np.arange(-u(0.6, 1.3), u(0.6, 1.5), u(0.008, 0.025)),
    )
    rays = _directions(yaw.ravel(), pitch.ravel())
    lengths, things = _cast(grid, eye, rays)
    stray = rng.random(len(rays)) < u(0, 0.004)
    noisy = (lengths + rng.normal(0, u(0.002, 0.015), len(rays))) * np.where(stray, u(0.7, 1.2), 1)
    scan = Scan(eye + rays * noisy[:, None], instances=np.where(stray, -1, things))
    return scan.select(lengths > 0.3)


def camera(room: Room, grid: Grid, rng: Generator) -> Scan:
    """One depth image as a mesh, whose noise grows with the square of the distance."""
    u, shape = rng.uniform, (110, 146)
    rows, columns = (np.indices(shape).T / shape[1] - np.divide(shape, 2 * shape[1])).T
    pixels = np.stack([np.ones(shape), -columns, -rows], 2) * [1, *[u(1, 1.35)] * 2]
    stretch = np.linalg.norm(pixels, axis=2)
    for _ in range(VIEWS_TRIED):
        eye, axes = _aim(room, grid, rng)
        rays = pixels @ axes.T
        lengths, things = _cast(grid, eye, (rays / stretch[..., None]).reshape(-1, 3))
        depth = lengths.reshape(shape) / stretch
        on_floor = (things == 0) & (lengths > 0)
        if on_floor.mean() > 0.03 and (depth > 0.9).mean() > 0.8:
            break
    valid = (depth > 0.4) & (_blotches(shape, u(1.5, 5), rng) < u(1.8, 4))
    if not valid.any():  # it stood inside something
        return camera(room, grid, rng)
    # The sensor matches patches of its image, which rounds edges and spreads them across gaps.
    blur = u(0.2, 0.9)
    depth = ndimage.gaussian_filter(depth * valid, blur)
    depth /= ndimage.gaussian_filter(valid * 1.0, blur) + 1e-9
    noise = _blotches(shape, u(0.4, 1), rng) + 0.7 * _blotches(shape, u(1.5, 6), rng)
    depth += noise * (u(0.0005, 0.003) + u(0.0002, 0.0018) * depth**2)
    points = (eye + rays * depth[..., None]).reshape(-1, 3)
    faces = _pixel_faces(shape)
    edges = np.linalg.norm(points[faces] - points[np.roll(faces, 1, 1)], axis=2)
    faces = faces[edges.max(1) < u(0.12, 0.3)]
    # A pixel that hangs between two surfaces belongs to neither.
    things[np.abs(depth * stretch - lengths.reshape(shape)).ravel() > 0.1] = -1
    return Scan(points, faces, instances=things).select(valid.ravel())


def _walk(room: Room, grid: Grid, rng: Generator) -> Visibility:
    """What a scanner sees that is carried through the room, or that stands in a few places."""
    u, tripod = rng.uniform, rng.random() < 0.15
    count = rng.integers(2, 7) if tripod else int(room.size.prod() * u(1, 5)) + 15
    spots, lowest = room.free_spots(), rng.choice([0.3, 1.05])  # some look under the tables
    eyes = grid.in_cells(np.column_stack([rng.choice(spots, count), u(lowest, 1.8, count)]))
    gazes = _directions(u(0, 7, count), rng.normal(u(-0.5, -0.05), u(0.15, 0.55), count))
    field, reach = (-1.0, 30.0) if tripod else (0.82, u(3, 5))

    def visible(points: np.ndarray, normals: np.ndarray) -> Bool[np.ndarray, "E"]:
        sensor = eyes, gazes, field, reach / grid.cell, u(0, 0.3)
        # Dark and shiny patches leave holes, with frayed edges.
        darkness = waves(points * grid.cell, u(1, 6), rng)[:, 0] + rng.normal(0, 0.08, len(points))
        return volume.seen(grid.distance, points, normals, *sensor) & (darkness < u(1.8, 4))

    return visible


def _eye(
    room: Room, grid: Grid, heights: tuple[float, float], rng: Generator
) -> Float[np.ndarray, "3"]:
    """A point in the open air."""
    eyes = np.column_stack([rng.choice(room.free_spots(), 8), rng.uniform(*heights, 8)])
    return eyes[grid.distance[grid.nodes_at(eyes)].argmax()]


def _aim(
    room: Room, grid: Grid, rng: Generator
) -> tuple[Float[np.ndarray, "3"], Float[np.ndarray, "3 3"]]:
    """A camera's place and axes, of which x looks ahead. It stands back from some furniture."""
    subjects = [thing for thing in room.things if thing.name not in (*STRUCTURE, "clutter")]
    subject = (subjects or room.things)[rng.integers(len(subjects or room.things))]
    x, y, z = subject.bounds.mean(0)
    eyes = np.array([_eye(room, grid, (1, 1.65), rng) for _ in range(3)])
    eye = eyes[np.abs(np.hypot(x - eyes[:, 0], y - eyes[:, 1]) - rng.uniform(2, 4)).argmin()]
    yaw = np.arctan2(y - eye[1], x - eye[0]) + rng.normal(0, 0.2)
    down = np.arctan2(eye[2] - min(z, 0.8), np.hypot(x - eye[0], y - eye[1]))
    down = np.clip(down + rng.normal(-0.03, 0.1), 0, 0.65)
    return eye, turn(yaw) @ turn(down, 1) @ turn(rng.normal(0, 0.03), 0)


def _cast(
    grid: Grid, eye: Float[np.ndarray, "3"], rays: Float[np.ndarray, "N 3"]
) -> tuple[Float[np.ndarray, "N"], Int[np.ndarray, "N"]]:
    """Each unit ray's length, or 0 if it meets nothing, and the thing that it meets."""
    lengths = volume.cast(grid.distance, grid.in_cells(eye), rays) * grid.cell
    return lengths, grid.owner[grid.nodes_at(eye + rays * lengths[:, None])]


def _directions(
    yaw: Float[np.ndarray, "N"], pitch: Float[np.ndarray, "N"]
) -> Float[np.ndarray, "N 3"]:
    flat = np.cos(pitch)
    return np.column_stack([np.cos(yaw) * flat, np.sin(yaw) * flat, np.sin(pitch)])


def _pixel_faces(shape: tuple[int, int]) -> Int[np.ndarray, "M 3"]:
    index = np.arange(shape[0] * shape[1]).reshape(shape)
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[:-1, 1:], index[1:, 1:]
    return np.stack([a, b, c, b, d, c], 2).reshape(-1, 3)


def _blotches(shape: tuple[int, ...], size: float, rng: Generator) -> Float[np.ndarray, "..."]:
    """Smooth noise with unit variance."""
    noise = ndimage.gaussian_filter(rng.standard_normal(shape), size, mode="wrap")
    return noise / noise.std()


def waves(
    points: Float[np.ndarray, "N 3"], frequency: float, rng: Generator
) -> Float32[np.ndarray, "N 3"]:
    """Three smooth random fields of unit variance."""
    phases = points.astype(np.float32) @ (frequency * rng.standard_normal((3, WAVES), np.float32))
    phases += 2 * np.pi * rng.random(WAVES, np.float32)
    return np.sin(phases) @ (rng.choice([-1, 1], (WAVES, 3)) * np.sqrt(2 / WAVES)).astype(
        np.float32
    )


def _simplified(mesh: Scan, factor: float) -> Scan:
    """With fewer vertices on its flat parts, as scanning software leaves it."""
    assert mesh.instances is not None
    vertices, faces = torch.from_numpy(mesh.points).float(), torch.from_numpy(mesh.triangles)
    coarse = ops.decimate(vertices, faces, int(len(vertices) / factor))
    things = mesh.instances[coarse.representatives]
    return Scan(coarse.vertices.numpy(), coarse.faces.numpy(), instances=things)
