"""A window that draws one layer, with a panel beside it. The viewer and the editor build on it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import open3d as o3d
from jaxtyping import Float
from open3d.visualization import gui, rendering

from o3d_picasso.data.frames import bounds
from o3d_picasso.inventory.boxes import box_edges
from o3d_picasso.io import Scan
from o3d_picasso.io.palette import Color
from o3d_picasso.vis.layers import Heights, Layer
from o3d_picasso.vis.raycast import is_between

PANEL = 15  # its width in ems
EVERYTHING = "Everything"


class SceneWindow:
    """Call `require_window` first. A subclass fills the panel, and says in `redraw` what to draw."""

    def __init__(self) -> None:
        gui.Application.instance.initialize()
        self.window = gui.Application.instance.create_window("o3d-picasso", 1280, 800)
        self.em = self.window.theme.font_size
        self.view = gui.SceneWidget()
        self.view.scene = rendering.Open3DScene(self.window.renderer)
        self.view.scene.set_background([1, 1, 1, 1])
        self.view.scene.view.set_post_processing(False)  # tone mapping would belie the legend
        self.cuts: dict[str, Heights] = {}
        self.cut_choice = choice([], lambda _: self.redraw())
        self.panel = gui.ScrollableVert(6, gui.Margins(10, 10, 10, 10))
        self.window.add_child(self.view)
        self.window.add_child(self.panel)
        self.window.set_on_layout(self._lay_out)
        self._lay_out(None)

    def run(self) -> None:
        gui.Application.instance.run()

    def redraw(self) -> None:
        raise NotImplementedError

    @property
    def heights(self) -> Heights:
        return self.cuts[self.cut_choice.selected_text]

    def frame(self, layer: Layer) -> None:
        """Offers a new scan's storeys, and points the camera at it."""
        storeys = [each for each in layer.storeys() if each[1] < np.inf]
        names = [f"Storey {number + 1}" for number in range(len(storeys))]
        self.cuts = dict(
            zip(["Without the ceiling"] if len(names) == 1 else names, storeys, strict=True)
        )
        self.cuts[EVERYTHING] = -np.inf, np.inf
        offer(self.cut_choice, self.cuts)
        low, high = bounds(layer.scan.points)
        centre, size = (low + high) / 2, np.linalg.norm(high - low) + 1e-6
        box = o3d.geometry.AxisAlignedBoundingBox(low - size / 9, high + size / 9)
        self.view.setup_camera(45, box, centre)
        self.view.look_at(centre, centre + size * np.array([0.3, -0.65, 1]), [0, 0, 1])

    def draw(self, layer: Layer) -> None:
        self.view.scene.clear_geometry()
        for number, (geometry, shader) in enumerate(_geometries(layer, self.heights)):
            material = rendering.MaterialRecord()
            material.shader, material.point_size, material.sRGB_color = shader, 3, False
            self.view.scene.add_geometry(str(number), geometry, material)
        self.window.set_needs_layout()
        self.view.force_redraw()
        self.window.post_redraw()

    def swatched(self, colors: Sequence[Color], widget: Any) -> Any:
        """A row of small squares of colour, and then the widget."""
        squares = np.multiply([colors], 255).round().astype(np.uint8).repeat(self.em, 0)
        row = gui.Horiz(self.em // 2)
        row.add_child(gui.ImageWidget(o3d.geometry.Image(squares.repeat(self.em, 1))))
        row.add_child(widget)
        return row

    def _lay_out(self, _: Any) -> None:
        frame, width = self.window.content_rect, PANEL * self.em
        self.view.frame = gui.Rect(frame.x, frame.y, frame.width - width, frame.height)
        self.panel.frame = gui.Rect(frame.get_right() - width, frame.y, width, frame.height)


def choice(names: Iterable[str], on_chosen: Callable[[str], None]) -> Any:
    box = gui.Combobox()
    offer(box, names)
    box.set_on_selection_changed(lambda name, _: on_chosen(name))
    return box


def offer(box: Any, names: Iterable[str]) -> None:
    box.clear_items()
    for name in names:
        box.add_item(name)
    box.selected_index = 0


def section(scan: Scan, heights: Heights) -> tuple[Scan, np.ndarray]:
    """What lies between the heights, and its vertices' indices in `scan`.

    A face that crosses the cut is pressed down to it, which leaves a level edge.
    """
    levels, index = scan.points[:, 2], np.arange(len(scan.points))
    if not len(scan.triangles):
        index = index[(levels >= heights[0]) & (levels <= heights[1])]
        return Scan(
            scan.points[index], None, None if scan.colors is None else scan.colors[index]
        ), index
    below, above = (levels < heights[0])[scan.triangles], (levels > heights[1])[scan.triangles]
    points = np.column_stack([scan.points[:, :2], levels.clip(*heights)])
    return Scan(points, scan.triangles[~below.all(1) & ~above.all(1)], scan.colors), index


def _geometries(layer: Layer, heights: Heights) -> list[tuple[Any, str]]:
    """The shading is in the colours, so that it suits either winding and keeps the legend's hues."""
    scan, vectors = section(layer.scan, heights)[0], o3d.utility.Vector3dVector
    assert scan.colors is not None
    points, found = vectors(scan.points.astype(float)), []
    if len(scan.triangles):
        shape = o3d.geometry.TriangleMesh(points, o3d.utility.Vector3iVector(scan.triangles))
        normals = np.asarray(shape.compute_vertex_normals().vertex_normals)
        light = 0.55 + 0.45 * np.abs(np.nan_to_num(normals) @ [0.35, -0.45, 0.82])
        shape.vertex_colors = vectors(scan.colors * light[:, None])
        if layer.wireframe:
            wires = o3d.geometry.LineSet.create_from_triangle_mesh(shape)
            found.append((wires.paint_uniform_color([0.1] * 3), "unlitLine"))
    else:
        shape = o3d.geometry.PointCloud(points)
        shape.colors = vectors(scan.colors.astype(float))
    if len(edges := box_edges(layer.boxes[is_between(layer.boxes, heights)])):
        edges[..., 2] = edges[..., 2].clip(*heights)
        found.append((_lines(edges), "unlitLine"))
    return [(shape, "defaultUnlit"), *found] if len(scan.points) else found


def _lines(edges: Float[np.ndarray, "E 2 3"]) -> Any:
    ends = o3d.utility.Vector3dVector(edges.reshape(-1, 3))
    pairs = o3d.utility.Vector2iVector(np.arange(2 * len(edges), dtype=np.int32).reshape(-1, 2))
    return o3d.geometry.LineSet(ends, pairs).paint_uniform_color([0.1] * 3)
