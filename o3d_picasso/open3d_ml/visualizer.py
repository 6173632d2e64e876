"""Our data sets and results in Open3D-ML's own Visualizer."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import open3d as o3d
from jaxtyping import Float
from open3d.ml import vis
from open3d.visualization import rendering

from o3d_picasso.data.frames import in_frame
from o3d_picasso.io import Scan
from o3d_picasso.io.palette import GREY, class_colors, group_colors
from o3d_picasso.open3d_ml.datasets import SPLIT_NAMES, reader_of
from o3d_picasso.vis.display import require_window
from o3d_picasso.vis.layers import class_names_of

MOST_SCANS = 20  # of a data set, unless `indices` says which: it holds them all in memory


class Visualizer(vis.Visualizer):
    """Open3D-ML's Visualizer, for our scans, results and data sets.

    It colours the points itself. In Open3D 0.20 the stock shader cannot be given a cloud, and
    stretches the label table over the labels that occur.
    """

    def visualize_scans(self, scans: Iterable[Scan], **window: int) -> None:
        """Opens a window on some scans.

        Args:
            scans: The scans. For a prediction, pass `result.on()`.
            **window: The window's `width` and `height`.
        """
        clouds, names, count = [], list[str](), 0
        for whole in scans:
            scan = whole.select(whole.finite())
            cloud = {
                "name": scan.name.strip("/"),
                "points": in_frame(scan, "room").astype(np.float32),
            }
            cloud["labels"] = scan.vertex_labels().clip(min=-1)
            if scan.colors is not None:
                cloud["colors"] = 255 * scan.colors
            if (instances := scan.distinct_instances()) is not None:
                cloud["instances"], count = instances, max(count, instances.max() + 1)
            if scan.confidences is not None:
                cloud["confidence"] = scan.confidences
            clouds.append(cloud)
            names = max(names, class_names_of(scan), key=len)
        self.set_lut("labels", _table(names, class_colors(names)))
        self.set_lut("instances", _table(map(str, range(count)), group_colors(np.arange(count))))
        self.visualize(clouds, **window)

    def visualize_dataset(
        self, dataset: Any, split: str, indices: Any = None, **window: int
    ) -> None:
        """Opens a window on a data set's scans.

        Args:
            dataset: One of this package's data sets, or any of Open3D-ML's for segmentation.
            split: "train", "val", "test" or "all".
            indices: Which of the split's scans to show. By default the first 20.
            **window: The window's `width` and `height`.
        """
        dataset = reader_of(dataset)
        paths = dataset.split(SPLIT_NAMES.get(split, split))
        paths = paths[:MOST_SCANS] if indices is None else [paths[index] for index in indices]
        scans = (replace(dataset.checked(path), name=dataset.name_of(path)) for path in paths)
        self.visualize_scans(scans, **window)

    def _visualize(self, *arguments: Any) -> None:
        require_window()
        super()._visualize(*arguments)

    def _init_user_interface(self, *arguments: Any) -> None:
        super()._init_user_interface(*arguments)
        self._3d.scene.view.set_post_processing(False)  # tone mapping would belie the legend

    def _get_material(self) -> Any:
        material = rendering.MaterialRecord()
        material.shader, material.sRGB_color = "defaultUnlit", False
        return material

    def _update_geometry_colors(self) -> None:
        self._update_geometry()

    def _update_point_cloud(self, name: str, tcloud: Any, material: Any) -> None:
        if self._dont_update_geometry or tcloud.is_empty():
            return
        points = tcloud.point.positions.numpy()
        colors = np.broadcast_to(self._colors_of(name), (len(points), 4))
        shown = colors[:, 3] > 0  # the legend's checkboxes hide labels
        cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points[shown].astype(float)))
        cloud.colors = o3d.utility.Vector3dVector(colors[shown, :3].astype(float))
        self._3d.scene.remove_geometry(name)
        if shown.any():
            self._3d.scene.add_geometry(name, cloud, material)
            self._3d.scene.show_geometry(name, self._name2treenode[name].checkbox.checked)

    def _colors_of(self, name: str) -> Float[np.ndarray, "*N 4"]:
        attribute, shader = self._datasource_combobox.selected_text, self._shader.selected_text
        values = self._objects.get_attr(name, attribute)
        if values is None or shader == self.SOLID_NAME:
            solid = self._color.color_value
            return np.array([solid.red, solid.green, solid.blue, 1])
        if shader == self.COLOR_NAME and values.ndim == 2:
            return np.insert(values[:, :3] / float(self._rgb_combo.selected_text), 3, 1, 1)
        values = (
            values if values.ndim == 1 else values[:, max(self._colormap_channel.selected_index, 0)]
        )
        if shader == self.LABELS_NAME:
            labels, index = np.unique(values, return_inverse=True)
            return np.array(
                [self._label_edit._label2color.get(n, [*GREY, 1]) for n in labels.tolist()]
            )[index]
        stops = self._colormaps.get(shader, self._colormaps[self.RAINBOW_NAME]).points
        at = [
            self._scalar_min + stop.value * (self._scalar_max - self._scalar_min) for stop in stops
        ]
        channels = zip(*([*stop.color[:3], 1] for stop in stops), strict=True)
        return np.column_stack([np.interp(values, at, channel) for channel in channels])


def _table(names: Iterable[str], colors: np.ndarray) -> Any:
    table = vis.LabelLUT()
    table.add_label("none", -1, list(GREY))
    for value, (name, color) in enumerate(zip(names, colors.tolist(), strict=False)):
        table.add_label(name, value, color)
    return table
