"""Predictions for TensorBoard's Open3D tab."""

from typing import Any

import numpy as np

from o3d_picasso.inference import Result
from o3d_picasso.io import Scan
from o3d_picasso.io.palette import class_colors, group_colors

MOST_POINTS = 50_000


def add_prediction(writer: Any, name: str, scan: Scan, result: Result, epoch: int) -> None:
    """Adds the scan's points, by class and by instance."""
    from open3d.visualization.tensorboard_plugin import summary  # defines add_3d

    shown = np.flatnonzero(scan.finite())
    shown = shown[:: 1 + len(shown) // MOST_POINTS]
    points = scan.upright()[shown]
    points = (points - np.median(points, axis=0)).astype(np.float32)
    paints = {"classes": class_colors(result.class_names)[result.labels[shown]]}
    if result.instances is not None:
        paints["instances"] = group_colors(result.instances[shown])
    for title, colors in paints.items():
        data = {"vertex_positions": points, "vertex_colors": colors}
        data["vertex_labels"] = result.labels[shown, None]
        writer.add_3d(
            f"val/{name}/{title}", data, epoch, label_to_names=dict(enumerate(result.class_names))
        )
    # Or the end of the last geometry would stay in a buffer while TensorBoard reads it.
    summary._async_data_writer._write_queue.join()
    for file in summary._async_data_writer._file_handles.values():
        file.flush()
