"""A prediction, and the files that hold it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float32, Float64, Int32

from o3d_picasso.data.pose import Pose
from o3d_picasso.inference import saving
from o3d_picasso.inference.geometry import Geometry, as_scan, to_boxes, to_geometry
from o3d_picasso.inference.scores import ClassScores
from o3d_picasso.io import Scan, write_instances
from o3d_picasso.io.files import is_listing
from o3d_picasso.io.palette import Paint, group_colors, painted


@dataclass(eq=False)
class Result:
    """A prediction for a scan's N vertices and M faces, in the scan's own order.

    The fields that describe the P objects are None if the model finds only classes.

    Attributes:
        class_names: The name of each label.
        labels: [N] Each vertex's class, or -1 for a stray vertex far from the scan.
        class_scores: The compact form of `scores`. Without it, the labels count as certain.
        face_labels: [M] Each face's class, for a mesh.
        instances: [N] Each vertex's object, or -1. Object 0 is the most confident.
        instance_labels: [P] Each object's class.
        confidences: [P] Each object's confidence, from 0 to 1.
        boxes: [P, 2, 3] Each object's lowest and highest corner, in the scan's coordinates.
        scan: The scan that was labelled.
        pose: The up axis, unit and floors that a model of rooms took the scan to have.
        unlisted: How many more objects were found, but with too little confidence.
    """

    class_names: tuple[str, ...]
    labels: Int32[np.ndarray, "N"]
    class_scores: ClassScores | None = None
    face_labels: Int32[np.ndarray, "M"] | None = None
    instances: Int32[np.ndarray, "N"] | None = None
    instance_labels: Int32[np.ndarray, "P"] | None = None
    confidences: Float32[np.ndarray, "P"] | None = None
    boxes: Float64[np.ndarray, "P 2 3"] | None = None
    scan: Scan | None = field(default=None, repr=False)
    pose: Pose | None = None
    unlisted: int = 0

    @cached_property
    def scores(self) -> Float32[np.ndarray, "N classes"]:
        """[N, classes] Each class's probability. It is made on first use, since it can be very large."""
        if self.class_scores is None:
            return (self.labels[:, None] == np.arange(len(self.class_names))).astype(np.float32)
        logs = self.class_scores.log_rows(slice(None))
        return np.exp(logs, out=logs)

    def on(self, scan: Scan | None = None) -> Scan:
        """Puts this prediction on a scan.

        Args:
            scan: A scan with the same vertices. By default, the one that was labelled.

        Returns:
            A copy with these labels and instances. A vertex's confidence is that of its object, or
                else the probability of its class.
        """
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

    def to_open3d(self, color: Paint = "classes", tensor: bool = False) -> Geometry:
        """Converts the labelled scan for Open3D.

        Args:
            color: Paints it by "classes" or "instances", or keeps the colours of the "scan".
            tensor: Uses Open3D's tensor API, which also keeps the labels and other columns.

        Returns:
            A `TriangleMesh`, or a `PointCloud` if the scan has no faces.
        """
        return to_geometry(painted(self.on(), color), tensor)

    def open3d_boxes(self) -> list[Any]:
        """Converts the objects' boxes for Open3D.

        Returns:
            An `AxisAlignedBoundingBox` for each object, in that object's colour.
        """
        if self.boxes is None:
            return []
        return to_boxes(self.boxes, group_colors(np.arange(len(self.boxes))))

    def save(
        self,
        path: str | Path,
        scan: Scan | None = None,
        force: bool = False,
        color: Paint | None = None,
        parts: str | Path | None = None,
    ) -> None:
        """Writes the labelled scan. A PLY's instances are also listed in a JSON file beside it.

        Args:
            path: Its extension chooses the format: PLY, GLB, HTML, LAS, LAZ, CSV or NPY.
            scan: The scan to write, if not the one that was labelled.
            force: Replace a file even if it is not an earlier result.
            color: "scan", "classes" or "instances". GLB and HTML default to "classes".
            parts: A folder that also gets a file for each object and class.
        """
        path, labelled = Path(path), self.on(scan)
        saving.check_format(path)
        if not force:
            saving.check_replaceable(path, self.instances is not None)
        saving.save(path, labelled, color)
        if listing := saving.listing_of(path):
            if listing.is_file() and is_listing(listing):
                listing.unlink()  # it describes the result that has just been replaced
            found = self.instance_labels, self.confidences, self.boxes
            if self.instances is not None:
                write_instances(listing, self.class_names, *found)  # type: ignore[arg-type]
        if parts is not None:
            saving.save_parts(Path(parts, path.name), labelled, color, force)

    def _repr_html_(self) -> str | None:
        """A notebook shows the same view as the saved page."""
        from o3d_picasso.vis.page import frame_of

        return None if self.scan is None else frame_of(self.on())
