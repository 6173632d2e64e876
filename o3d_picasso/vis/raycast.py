"""Draws a layer by ray casting on the CPU, which needs neither a display nor a graphics driver."""

import numpy as np
import open3d as o3d
import torch
from jaxtyping import Float, Float32, UInt8

from o3d_picasso import ops
from o3d_picasso.data.frames import bounds
from o3d_picasso.data.thinning import thinned
from o3d_picasso.inventory.boxes import box_edges
from o3d_picasso.io import Scan
from o3d_picasso.vis.camera import Camera
from o3d_picasso.vis.layers import SLAB, Heights, Layer

MOST_POINTS = 300_000  # of a cloud, which is meshed
RAYS = 2**19  # that are cast at a time
LIGHTS = np.array([[0.3, -0.5, 0.8], [-0.6, -0.3, 0.75], [0.1, 0.4, 0.9]])  # right, ahead, up
SHADOW = 0.04  # its length, as a share of the picture's width
LONGEST_EDGE = 1 / 50  # of a cloud's triangles, as a share of its size: sparser points stay dots
PARAPET, RAMP = 0.85, 1.5  # the metres that are left of a near wall, and the cut's slope behind it
INK = 0.15


class Surface:
    """A scan as a mesh that rays can hit. Layers with the same vertices share one."""

    def __init__(self, scan: Scan) -> None:
        mesh, self.source = Scan(scan.points, scan.faces), np.arange(len(scan.points))
        if not len(scan.triangles):
            size = np.linalg.norm(np.ptp(bounds(scan.points), axis=0))
            mesh, index = thinned(mesh, MOST_POINTS, size / 400)
            self.source = np.empty(len(mesh.points), int)
            self.source[index] = np.arange(len(index))
            faces = ops.triangulate(torch.from_numpy(mesh.points), room=False).numpy()
            edges = np.linalg.norm(mesh.points[faces] - mesh.points[np.roll(faces, 1, 1)], axis=2)
            usual = np.median(edges) if len(edges) else 0
            mesh.faces = faces[edges.max(1) < max(LONGEST_EDGE * size, 3 * usual)]
        self.points, self.faces = mesh.points, mesh.triangles
        self.loose = np.flatnonzero(
            np.bincount(self.faces.ravel(), minlength=len(self.points)) == 0
        )
        tensors = torch.from_numpy(self.points), torch.from_numpy(self.faces)
        self.normals = ops.Mesh(*tensors).vertex_normals.numpy()
        self.scene = o3d.t.geometry.RaycastingScene()
        if len(self.faces):
            self.scene.add_triangles(self.points.astype(np.float32), self.faces.astype(np.uint32))


def render(
    layer: Layer, surface: Surface, camera: Camera, heights: Heights
) -> UInt8[np.ndarray, "H W 3"]:
    """What lies between the `heights`. Each ray starts at the cut, so its edge is clean."""
    assert layer.scan.colors is not None
    (width, height), planes = camera.size, _cutting_planes(camera, heights)
    pixels, depths = np.ones((height, width, 3), np.float32), np.empty((height, width), np.float32)
    for top in range(0, height, step := max(RAYS // width, 1)):
        origins = camera.origins(range(top, min(top + step, height)))
        colors, depth = _trace(layer, surface, camera, planes, heights[0], origins)
        pixels[top : top + step] = colors.reshape(-1, width, 3)
        depths[top : top + step] = depth.reshape(-1, width) / camera.pixel

    dots, colors = surface.points[surface.loose], layer.scan.colors[surface.source[surface.loose]]
    shown = (dots[:, 2] > heights[0]) & (dots[:, 2] < _height_of_cut(planes, dots))
    dots, colors = camera.project(dots[shown]), 0.85 * colors[shown]
    far_first = np.argsort(-dots[:, 2])
    _plot(pixels, depths, dots[far_first], colors[far_first], 4)
    if camera.is_plan:
        _plot(
            pixels, None, camera.project(_dots_along(camera, _section(surface, heights[1]))), INK, 2
        )
    edges = box_edges(layer.boxes[is_between(layer.boxes, heights)])
    edges[..., 2] = edges[..., 2].clip(*heights)
    dots = _dots_along(camera, edges)
    dots = camera.project(dots[dots[:, 2] < _height_of_cut(planes, dots) + camera.pixel])
    _plot(pixels, None if camera.is_plan else depths, dots, INK, 1)
    return (255 * pixels.clip(0, 1)).astype(np.uint8)


def is_between(boxes: Float[np.ndarray, "P 7"], heights: Heights) -> np.ndarray:
    """Which boxes have their centre above the lower height, and reach below the upper one."""
    return (boxes[:, 2] > heights[0]) & (boxes[:, 2] - boxes[:, 5] / 2 < heights[1])


def _cutting_planes(camera: Camera, heights: Heights) -> Float[np.ndarray, "C 3"]:
    """Rows (a, b, c), each of which cuts away what is above z = ax + by + c.

    One takes the ceiling off. Others lower the near walls, so that the floor behind them shows.
    """
    planes = [[0, 0, min(heights[1], 1e9)]]
    for inwards, nearest in camera.near_sides() if heights[1] < np.inf else ():
        planes.append([*RAMP * inwards[:2], heights[0] + SLAB + PARAPET - RAMP * nearest])
    return np.array(planes, np.float32)


def _height_of_cut(
    planes: np.ndarray, points: Float[np.ndarray, "*N 3"]
) -> Float[np.ndarray, "*N"]:
    return (points[..., :2] @ planes[:, :2].T + planes[:, 2]).min(-1)


def _trace(
    layer: Layer,
    surface: Surface,
    camera: Camera,
    planes: np.ndarray,
    lowest: float,
    origins: np.ndarray,
) -> tuple[Float32[np.ndarray, "K 3"], Float32[np.ndarray, "K"]]:
    """Each ray's colour and depth."""
    assert layer.scan.colors is not None
    forward = camera.axes[2].astype(np.float32)
    colors, depths = np.ones(origins.shape, np.float32), np.zeros(len(origins), np.float32)
    if not len(surface.faces):
        return colors, depths + np.inf
    for a, b, c in planes:
        above = origins @ np.array([-a, -b, 1], np.float32) - c
        if (descent := forward @ [a, b, -1]) > 1e-6:
            np.maximum(depths, above / descent, out=depths, casting="unsafe")
    hits = surface.scene.cast_rays(_rays(origins + depths[:, None] * forward, forward))
    depths += hits["t_hit"].numpy()
    rays = np.flatnonzero(depths < np.inf)
    spots = origins[rays] + depths[rays, None] * forward
    cut = _height_of_cut(planes, spots)
    is_shown = (spots[:, 2] > lowest) & (spots[:, 2] < cut + camera.pixel)
    depths[rays[~is_shown]], rays = np.inf, rays[is_shown]

    uv, corners = (
        hits["primitive_uvs"].numpy()[rays],
        surface.faces[hits["primitive_ids"].numpy()[rays]],
    )
    weights = np.column_stack([1 - uv.sum(1), uv])
    normals = np.einsum("pc,pcd->pd", weights, surface.normals[corners])
    normals *= -np.sign(normals @ forward)[:, None]
    light = _light(
        surface, camera, spots[is_shown] - 4 * camera.pixel * forward, normals, cut[is_shown]
    )
    if layer.wireframe:
        light[weights.min(1) < 0.06] *= 0.45
    nearest = surface.source[corners[np.arange(len(uv)), weights.argmax(1)]]
    colors[rays] = layer.scan.colors[nearest] * light[:, None]
    return colors, depths


def _rays(starts: Float[np.ndarray, "K 3"], direction: np.ndarray) -> Float32[np.ndarray, "K 6"]:
    return np.concatenate([starts, np.broadcast_to(direction, starts.shape)], 1, dtype=np.float32)


def _light(
    surface: Surface, camera: Camera, spots: np.ndarray, normals: np.ndarray, cut: np.ndarray
) -> Float[np.ndarray, "K"]:
    light, reach = np.full(len(spots), 0.56), SHADOW * camera.size[0] * camera.pixel
    for direction in LIGHTS @ camera.level if len(spots) else ():
        shaded = surface.scene.test_occlusions(_rays(spots, direction), tfar=reach).numpy()
        shaded &= spots[:, 2] + reach < cut  # what has been cut away casts no shadow
        light += 0.19 * (normals @ direction).clip(0) * np.where(shaded, 0.35, 1)
    return light


def _section(surface: Surface, height: float) -> Float[np.ndarray, "S 2 3"]:
    """The lines along which the surface crosses a height."""
    above = (surface.points[:, 2] > height)[surface.faces]
    crossing = above.any(1) & ~above.all(1)
    starts = surface.points[surface.faces[crossing]]
    is_cut = above[crossing] != np.roll(above[crossing], 1, 1)
    a, b = starts[is_cut], np.roll(starts, 1, 1)[is_cut]
    return (a + (b - a) * (height - a[:, 2:]) / (b - a)[:, 2:]).reshape(-1, 2, 3)


def _dots_along(camera: Camera, lines: Float[np.ndarray, "L 2 3"]) -> Float[np.ndarray, "D 3"]:
    """Points that lie a pixel apart on the lines."""
    starts, ends = lines.swapaxes(0, 1)
    steps = (np.linalg.norm(ends - starts, axis=1) / camera.pixel + 2).clip(max=20_000).astype(int)
    line = np.repeat(np.arange(len(lines)), steps)
    along = (np.arange(len(line)) - (steps.cumsum() - steps)[line]) / (steps - 1)[line]
    return starts[line] + along[:, None] * (ends - starts)[line]


def _plot(
    pixels: np.ndarray,
    depths: np.ndarray | None,
    dots: np.ndarray,
    colors: float | np.ndarray,
    weight: int,
) -> None:
    """Draws projected points as small squares, wherever they are not behind the `depths`."""
    height, width = pixels.shape[:2]
    side = weight * (1 + width // 1400)
    column, row = (dots[:, :2].clip(-1e6, 1e6) - (side - 1) / 2).round().astype(int).T
    shown = (column >= 0) & (row >= 0) & (column < width - side) & (row < height - side)
    if depths is not None:
        shown[shown] = dots[shown, 2] < depths[row[shown], column[shown]] + width / 200
    for down, across in np.ndindex(side, side):
        pixels[row[shown] + down, column[shown] + across] = np.broadcast_to(colors, dots.shape)[
            shown
        ]
