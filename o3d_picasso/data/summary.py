"""The few facts about a labelled scan that a run needs before its first step."""

import hashlib
from dataclasses import dataclass

import numpy as np

from o3d_picasso.data.fingerprints import Fingerprint, fingerprint_of
from o3d_picasso.data.frames import extent
from o3d_picasso.data.prepare import Prepared
from o3d_picasso.io import Scan

DIGESTED = (
    "points",
    "faces",
    "colors",
    "labels",
    "face_labels",
    "instances",
    "superpoints",
    "confidences",
)


@dataclass(frozen=True)
class Summary:
    name: str
    size: int  # vertices, once prepared
    coloured: bool
    label_counts: list[int]  # for each class
    countable: list[int]  # the classes that have instances
    extent: list[float]  # along x, y and z
    digest: str  # of the contents, wherever they are stored
    fingerprint: Fingerprint
    stood_up: str | None = None  # how, if that turned, rescaled or divided it

    @classmethod
    def of(cls, scan: Scan, prepared: Prepared, classes: int) -> "Summary":
        labels, digest = scan.scored_labels(), hashlib.sha256()
        # Checkpoints hold this digest, so a run can continue only while it is made the same way.
        for array in *(getattr(scan, key) for key in DIGESTED), *prepared.scan.attributes.values():
            if array is not None:
                digest.update(array.data)
        countable = []
        if scan.labels is not None and scan.instances is not None:
            countable = np.unique(scan.labels[(scan.instances >= 0) & (scan.labels >= 0)]).tolist()
        counts = np.bincount(labels[labels >= 0], minlength=classes).tolist()
        return cls(
            name=scan.name,
            size=len(prepared.scan.points),
            coloured=scan.colors is not None,
            label_counts=counts,
            countable=countable,
            extent=extent(scan, prepared.pose).tolist(),
            digest=digest.hexdigest(),
            fingerprint=fingerprint_of(scan),
            stood_up=str(prepared.pose) if prepared.pose and prepared.pose.changes(scan) else None,
        )
