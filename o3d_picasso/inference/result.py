"""A prediction, and the files that hold it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from jaxtyping import Float32, Float64, Int32

from o3d_picasso.data.pose import Pose
from o3d_picasso.errors import InputError
from o3d_picasso.inference.geometry import Geometry, as_scan, to_boxes, to_geometry
from o3d_picasso.inference.scores import ClassScores
from o3d_picasso.io import Scan, write_instances, write_scan
from o3d_picasso.io.files import is_instance_list
from o3d_picasso.io.palette import class_colors, group_colors
from o3d_picasso.io.ply import is_prediction


@dataclass(eq=False)
class Result:
    """Predictions for a scan's own vertices, in its own order. A stray vertex has -1."""

    class_names: tuple[str, ...]
    labels: Int32[np.ndarray, "N"]
    class_scores: ClassScores | None = None  # without them, the labels count as certain
    face_labels: Int32[np.ndarray, "M"] | None = None
    instances: Int32[np.ndarray, "N"] | None = None  # -1 outside them
    instance_labels: Int32[np.ndarray, "P"] | None = None
    confidences: Float32[np.ndarray, "P"] | None = None
    boxes: Float64[np.ndarray, "P 2 3"] | None = None  # lowest and highest corner
    scan: Scan | None = field(default=None, repr=False)  # that which was labelled
    pose: Pose | None = None  # how a model of rooms took it to stand

    @cached_property
    def scores(self) -> Float32[np.ndarray, "N classes"]:
        """Each class's probability. It is made on first use, since it can be very large."""
        if self.class_scores is None:
            return (self.labels[:, None] == np.arange(len(self.class_names))).astype(np.float32)
        logs = self.class_scores.log_rows(slice(None))
        return np.exp(logs, out=logs)

    def on(self, scan: Scan | None = None) -> Scan:
        """The scan with these labels. A vertex's confidence is its instance's, or else its class's."""
        scan = as_scan(self.scan if scan is None else scan)
        if self.class_scores is None:
            sure = (self.labels >= 0).astype(np.float32)
        else:
            sure = self.class_scores.of(self.labels)
        if self.instances is not None and self.confidences is not None:
            sure[self.instances >= 0] = self.confidences[self.instances[self.instances >= 0]]
        if (pose := self.pose) and pose.is_room:
            scan = replace(scan, up=pose.up, unit=pose.unit, notes=scan.notes | pose.notes())
        return replace(
            scan,
            labels=self.labels,
            face_labels=self.face_labels if len(scan.triangles) else None,
            instances=self.instances,
            confidences=sure,
            class_names=self.class_names,
        )

    def to_open3d(
        self, color: Literal["classes", "instances", "scan"] = "classes", tensor: bool = False
    ) -> Geometry:
        """The scan as a coloured Open3D mesh or cloud, of the legacy API or the `tensor` one."""
        scan = self.on()
        if color == "classes":
            scan.colors = class_colors(self.class_names)[self.labels]
        elif color == "instances" and self.instances is not None:
            scan.colors = group_colors(self.instances)
        elif color != "scan":
            choices = "classes or scan" if self.instances is None else "classes, instances or scan"
            raise InputError(f"color must be {choices}, not {color}")
        return to_geometry(scan, tensor)

    def open3d_boxes(self) -> list[Any]:
        """An `AxisAlignedBoundingBox` for each instance, in that instance's colour."""
        if self.boxes is None:
            return []
        return to_boxes(self.boxes, group_colors(np.arange(len(self.boxes))))

    def save(self, path: str | Path, scan: Scan | None = None, force: bool = False) -> None:
        """Writes the labelled scan as PLY, and lists any instances in a JSON file beside it.

        Unless `force` is given, only an earlier result is replaced.
        """
        path, listing = Path(path), Path(path).with_suffix(".json")
        if not force:
            check_replaceable(path, self.instances is not None)
        write_scan(path, self.on(scan))
        if listing.is_file() and is_instance_list(listing):
            listing.unlink()  # it describes the result that has just been replaced
        found = self.instance_labels, self.confidences, self.boxes
        if self.instances is not None:
            write_instances(listing, self.class_names, *found)  # type: ignore[arg-type]


def check_replaceable(path: Path, has_instances: bool) -> None:
    """Raises if saving a result as `path` would replace anything but an earlier result."""
    files = {path: is_prediction}
    if has_instances:
        files[path.with_suffix(".json")] = is_instance_list
    for file, is_ours in files.items():
        if file.exists() and not (file.is_file() and is_ours(file)):
            raise InputError(
                f"{file} is not an earlier result, and would be overwritten:"
                " choose another place, or give --force"
            )
