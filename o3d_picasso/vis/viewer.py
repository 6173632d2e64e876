"""A window with a shaded scan, a legend, and switches for the scan and its layer."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import open3d as o3d
from open3d.visualization import gui, rendering

from o3d_picasso.data.frames import bounds
from o3d_picasso.errors import InputError
from o3d_picasso.vis.layers import Layer, Layers, box_edges, without_ceiling

PANEL, LEGEND_ROWS = 14, 100  # the panel's width is in ems


class Viewer:
    """Call `require_window` first. `scans` makes each scan's layers when it is chosen."""

    def __init__(self, scans: Mapping[str, Callable[[], Layers]], layer: str = "classes") -> None:
        self.scans, self.layers, self.wanted = scans, next(iter(scans.values()))(), layer
        gui.Application.instance.initialize()
        self.window = gui.Application.instance.create_window("o3d-picasso", 1280, 800)
        self.view = gui.SceneWidget()
        self.view.scene = rendering.Open3DScene(self.window.renderer)
        self.view.scene.set_background([1, 1, 1, 1])
        self.view.scene.view.set_post_processing(False)  # tone mapping would belie the legend

        self.scan_choice, self.layer_choice = gui.Combobox(), gui.Combobox()
        for name in scans:
            self.scan_choice.add_item(name)
        self.scan_choice.set_on_selection_changed(lambda name, _: self.show_scan(name))
        self.layer_choice.set_on_selection_changed(lambda name, _: self.show_layer(name))
        self.cut, self.legend = gui.Checkbox("Cut away the ceiling"), gui.WidgetProxy()
        self.cut.checked = True
        self.cut.set_on_checked(lambda _: self.show_layer(self.layer_choice.selected_text))
        self.panel = gui.ScrollableVert(6, gui.Margins(10, 10, 10, 10))
        for widget in self.scan_choice, self.layer_choice, self.cut, self.legend:
            self.panel.add_child(widget)
        self.window.add_child(self.view)
        self.window.add_child(self.panel)
        self.window.set_on_layout(self._lay_out)
        self._lay_out(None)
        self._open()

    def run(self) -> None:
        gui.Application.instance.run()

    def show_scan(self, name: str) -> None:
        try:
            self.layers = self.scans[name]()
        except InputError as error:
            self.window.show_message_box("This scan cannot be shown", str(error))
        else:
            self._open()

    def show_layer(self, name: str) -> None:
        self.layer_choice.selected_text = self.wanted = name
        layer, scene = self.layers[name](), self.view.scene
        layer = without_ceiling(layer) if self.cut.checked else layer
        scene.clear_geometry()
        for number, (geometry, shader) in enumerate(_geometries(layer)):
            material = rendering.MaterialRecord()
            material.shader, material.point_size, material.sRGB_color = shader, 3, False
            scene.add_geometry(str(number), geometry, material)
        self.legend.set_widget(_legend(layer, self.window.theme.font_size))
        self.window.set_needs_layout()
        self.view.force_redraw()
        self.window.post_redraw()

    def _open(self) -> None:
        self.layer_choice.clear_items()
        for name in self.layers:
            self.layer_choice.add_item(name)
        self.show_layer(self.wanted if self.wanted in self.layers else "colour")
        low, high = bounds(self.layers["colour"]().scan.points)
        centre, size = (low + high) / 2, np.linalg.norm(high - low) + 1e-6
        self.view.setup_camera(
            45, o3d.geometry.AxisAlignedBoundingBox(low - size / 9, high + size / 9), centre
        )
        self.view.look_at(centre, centre + size * np.array([0.3, -0.65, 1]), [0, 0, 1])

    def _lay_out(self, _: Any) -> None:
        frame, width = self.window.content_rect, PANEL * self.window.theme.font_size
        self.view.frame = gui.Rect(frame.x, frame.y, frame.width - width, frame.height)
        self.panel.frame = gui.Rect(frame.get_right() - width, frame.y, width, frame.height)


def _geometries(layer: Layer) -> list[tuple[Any, str]]:
    """The shading is in the colours, so that it suits either winding and keeps the legend's hues."""
    scan, vectors = layer.scan, o3d.utility.Vector3dVector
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
    if len(layer.boxes):
        ends = box_edges(layer.boxes).reshape(-1, 3)
        pairs = o3d.utility.Vector2iVector(np.arange(len(ends), dtype=np.int32).reshape(-1, 2))
        found.append(
            (o3d.geometry.LineSet(vectors(ends), pairs).paint_uniform_color([0.1] * 3), "unlitLine")
        )
    return [(shape, "defaultUnlit"), *found]


def _legend(layer: Layer, em: int) -> Any:
    rows = gui.Vert(2)
    for name, color in list(layer.legend.items())[:LEGEND_ROWS]:
        swatch, row = (
            np.full((em, em, 3), np.multiply(color, 255).round(), np.uint8),
            gui.Horiz(em // 2),
        )
        row.add_child(gui.ImageWidget(o3d.geometry.Image(swatch)))
        row.add_child(gui.Label(name))
        rows.add_child(row)
    return rows
