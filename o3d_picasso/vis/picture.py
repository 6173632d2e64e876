"""Pictures by ray casting on the CPU, which needs neither a display nor a graphics driver."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import open3d as o3d
import torch
from jaxtyping import Float, Float32
from PIL import Image, ImageDraw, ImageFont

from o3d_picasso import ops
from o3d_picasso.data.frames import bounds, is_inside_out
from o3d_picasso.data.resample import voxelise
from o3d_picasso.io import Scan, replacing
from o3d_picasso.vis.layers import Layer, box_edges, without_ceiling

WIDTH, HEIGHT, LINE = 640, 500, 22  # pixels of a panel's view, and of a line of text
SAMPLES = 2  # rays across a pixel
MOST_VERTICES, LEGEND_ROWS = 500_000, 3
ELEVATION = np.radians(48)
LIGHTS = np.array(
    [[0.3, -0.5, 0.8], [-0.6, -0.3, 0.75], [0.1, 0.4, 0.9]]
)  # to the right, ahead, up


def save_picture(path: Path, layers: Mapping[str, Layer]) -> None:
    """The layers side by side, each with its title and legend."""
    sheet = Image.new("RGB", (WIDTH * len(layers), HEIGHT + LINE * (LEGEND_ROWS + 2)), "white")
    pen, camera = ImageDraw.Draw(sheet), None
    for number, (title, whole) in enumerate(layers.items()):
        layer = without_ceiling(whole)
        camera = camera or Camera(layer.scan.points)
        is_room = layer is not whole
        sheet.paste(_view(layer, camera, is_room), (number * WIDTH, LINE + 8))
        pen.text((number * WIDTH + WIDTH / 2, 6), title, "black", ImageFont.load_default(20), "mt")
        _legend(pen, layer, number * WIDTH + 20)
    with replacing(path) as file:
        sheet.save(file, "PNG")


class Camera:
    """An orthographic view from above a corner, which fits the points."""

    def __init__(self, points: Float[np.ndarray, "N 3"]) -> None:
        points = points[:: 1 + len(points) // 20_000].astype(float)
        # The walls run along the axes of the smallest rectangle around the plan.
        turns = np.radians(np.arange(0, 180, 3))
        areas = [np.ptp(bounds(points @ _level_axes(turn).T)[:, :2], axis=0) for turn in turns]
        yaw = (
            turns[np.argmin([long * short + 1e9 * (short > long) for long, short in areas])] + 0.45
        )
        self.level = right, ahead, up = _level_axes(yaw)
        sin, cos = np.sin(ELEVATION), np.cos(ELEVATION)
        self.axes = np.array([right, -(sin * ahead + cos * up), cos * ahead - sin * up])
        low, high = bounds(points @ self.axes.T)
        self.size = SAMPLES * np.array([WIDTH, HEIGHT])
        self.pixel = max(1.12 * ((high - low)[:2] / self.size).max(), 1e-9)
        self.corner = np.append(
            (low + high)[:2] / 2 - self.pixel * self.size / 2, 2 * low[2] - high[2] - self.pixel
        )

    def rays(self) -> Float32[np.ndarray, "H W 6"]:
        y, x = np.indices(self.size[::-1]) * self.pixel
        origins = (np.stack([x, y, 0 * x], 2) + self.corner) @ self.axes
        return np.concatenate(
            [origins, np.broadcast_to(self.axes[2], origins.shape)], 2, dtype="f4"
        )

    def project(self, points: Float[np.ndarray, "*N 3"]) -> Float[np.ndarray, "*N 2"]:
        return (points @ self.axes.T - self.corner)[..., :2] / self.pixel


def _level_axes(yaw: float) -> Float[np.ndarray, "3 3"]:
    return np.array([[np.cos(yaw), np.sin(yaw), 0], [-np.sin(yaw), np.cos(yaw), 0], [0, 0, 1]])


def _surface(scan: Scan, camera: Camera, is_room: bool) -> tuple[Scan, Float32[np.ndarray, "N 3"]]:
    """A mesh with its normals. A room loses the walls that turn their backs to the camera."""
    scan = Scan(scan.points, scan.faces, scan.colors)
    if len(scan.points) > MOST_VERTICES or not len(scan.triangles):
        scan = voxelise(scan, 3 * camera.pixel)[0]
    if not len(scan.triangles):
        scan.faces = ops.triangulate(torch.from_numpy(scan.points), room=is_room).numpy()
    normals = ops.Mesh(
        torch.from_numpy(scan.points), torch.from_numpy(scan.triangles)
    ).vertex_normals.numpy()
    if is_room:
        away = normals @ camera.level[1] * (-1 if is_inside_out(scan, "room") else 1) > 0.2
        hidden = (
            away & (scan.points[:, 2] > 0.1) & _near_the_front(scan.points @ camera.level.T, camera)
        )
        scan = replace(scan, faces=scan.triangles[~hidden[scan.triangles].any(1)])
    return scan, normals


def _near_the_front(points: Float[np.ndarray, "N 3"], camera: Camera) -> np.ndarray:
    """Within half a metre of the first thing in the same strip of the picture."""
    strip = ((points[:, 0] - camera.corner[0]) / (8 * camera.pixel)).clip(0, WIDTH).astype(int)
    first, high = np.full(WIDTH + 1, -np.inf), points[:, 2] > 1
    nearest = -first
    np.minimum.at(nearest, strip[high], points[high, 1])
    return points[:, 1] < np.where(np.isfinite(nearest), nearest, first)[strip] + 0.5


def _view(layer: Layer, camera: Camera, is_room: bool) -> Image.Image:
    scan, normals = _surface(layer.scan, camera, is_room)
    pixels, rays = np.ones((*camera.size[::-1], 3), np.float32), camera.rays()
    if len(scan.triangles):
        scene = o3d.t.geometry.RaycastingScene()
        scene.add_triangles(scan.points.astype(np.float32), scan.triangles.astype(np.uint32))
        hits = {key: value.numpy() for key, value in scene.cast_rays(rays).items()}
        hit = np.isfinite(hits["t_hit"])
        corners, uv = scan.triangles[hits["primitive_ids"][hit]], hits["primitive_uvs"][hit]
        weights = np.column_stack([1 - uv.sum(1), uv])
        normal = np.einsum("pc,pcd->pd", weights, normals[corners])
        normal *= -np.sign(normal @ camera.axes[2])[:, None]
        spots = rays[hit][:, :3] + (hits["t_hit"][hit, None] - 4 * camera.pixel) * camera.axes[2]
        light = np.full(len(spots), 0.5)
        for direction in LIGHTS @ camera.level:
            towards = np.column_stack([spots, np.broadcast_to(direction, spots.shape)]).astype("f4")
            shadowed = scene.test_occlusions(towards, tfar=60 * camera.pixel).numpy()
            light += 0.22 * (normal @ direction).clip(0) * np.where(shadowed, 0.35, 1)
        if layer.wireframe:
            light[weights.min(1) < 0.06] *= 0.45
        assert scan.colors is not None
        pixels[hit] = scan.colors[corners[np.arange(len(uv)), weights.argmax(1)]] * light[:, None]
    image = Image.fromarray((255 * pixels.clip(0, 1)).astype(np.uint8))
    pen = ImageDraw.Draw(image)
    for start, end in camera.project(box_edges(layer.boxes)):
        pen.line([*start, *end], (50, 50, 50), 1)
    return image.reduce(SAMPLES)


def _legend(pen: ImageDraw.ImageDraw, layer: Layer, left: int) -> None:
    columns, font = 5, ImageFont.load_default(14)
    entries, places = list(layer.legend.items()), LEGEND_ROWS * columns
    if len(entries) > places:
        entries[places - 1 :] = [(f"{len(entries) - places + 1} more", (1, 1, 1))]
    for (name, color), (row, column) in zip(
        entries, product(range(LEGEND_ROWS), range(columns)), strict=False
    ):
        x, y = left + column * (WIDTH - 40) // columns, HEIGHT + LINE * (row + 1) + 14
        pen.rectangle([x, y, x + 13, y + 13], tuple(round(255 * part) for part in color))
        pen.text((x + 18, y - 1), name[:15], "black", font)
