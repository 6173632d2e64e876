"""The few facts about a labelled scan that a run needs before its first step."""

import hashlib
from dataclasses import dataclass

import numpy as np

from o3d_picasso.io import Scan
from o3d_picasso.transforms.frames import extent


@dataclass(frozen=True)
class Summary:
    name: str
    size: int  # vertices, once prepared
    coloured: bool
    label_counts: list[int]  # for each class
    countable: list[int]  # the classes that have instances
    extent: list[float]  # along x, y and z
    digest: str  # of the contents, wherever they are stored

    @classmethod
    def of(cls, scan: Scan, size: int, classes: int) -> "Summary":
        labels, digest = scan.scored_labels(), hashlib.sha256()
        for array in vars(scan).values():
            if isinstance(array, np.ndarray):
                digest.update(array.data)
        countable = []
        if scan.labels is not None and scan.instances is not None:
            countable = np.unique(scan.labels[(scan.instances >= 0) & (scan.labels >= 0)]).tolist()
        counts = np.bincount(labels[labels >= 0], minlength=classes).tolist()
        coloured, sides = scan.colors is not None, extent(scan).tolist()
        return cls(scan.name, size, coloured, counts, countable, sides, digest.hexdigest())
