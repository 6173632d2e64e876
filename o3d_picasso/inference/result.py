"""A prediction, and the files that hold it."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from jaxtyping import Float32, Float64, Int32

from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan, write_instances, write_scan
from o3d_picasso.io.files import is_instance_list


@dataclass(eq=False)
class Result:
    """Predictions for a scan's own vertices, in its own order. A vertex that is not finite has -1."""

    class_names: tuple[str, ...]
    labels: Int32[np.ndarray, "N"]
    scores: Float32[np.ndarray, "N classes"]  # probabilities
    face_labels: Int32[np.ndarray, "M"] | None = None  # from PicassoNet; the rest is from SSTNet
    instances: Int32[np.ndarray, "N"] | None = None  # -1 outside them
    instance_labels: Int32[np.ndarray, "P"] | None = None
    confidences: Float32[np.ndarray, "P"] | None = None
    boxes: Float64[np.ndarray, "P 2 3"] | None = None  # lowest and highest corner

    def on(self, scan: Scan) -> Scan:
        """`scan` with these labels. A vertex's confidence is its instance's, or else its class's."""
        sure = np.take_along_axis(self.scores, self.labels[:, None], 1)[:, 0]
        if self.instances is not None and self.confidences is not None:
            sure[self.instances >= 0] = self.confidences[self.instances[self.instances >= 0]]
        return replace(
            scan,
            labels=self.labels,
            face_labels=None if scan.face_labels is None else self.face_labels,
            instances=self.instances,
            confidences=sure,
            class_names=self.class_names,
        )

    def save(self, path: str | Path, scan: Scan) -> None:
        """Writes the labelled scan as PLY, and lists any instances in a JSON file beside it."""
        listing = Path(path).with_suffix(".json")
        if self.instances is not None and listing.exists() and not is_instance_list(listing):
            raise InputError(
                f"{listing} is not an earlier result, and would be overwritten: choose another name"
            )
        write_scan(path, self.on(scan))
        found = self.instance_labels, self.confidences, self.boxes
        if self.instances is not None:
            write_instances(listing, self.class_names, *found)  # type: ignore[arg-type]
