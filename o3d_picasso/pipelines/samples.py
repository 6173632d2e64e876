"""A split's scans, read, checked and prepared once."""

import hashlib
import pickle
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan
from o3d_picasso.open3d_ml import to_scan
from o3d_picasso.pipelines.display import progress_bar
from o3d_picasso.pipelines.scoring import labels_of
from o3d_picasso.transforms import Prepared


def scans_of(split: Any, title: str) -> Iterator[tuple[Scan, dict[str, Any]]]:
    """Reads a split under a progress bar, checking the labels against the data set's classes."""
    classes = len(split.dataset.label_to_names)
    with progress_bar() as bar:
        for index in bar.track(range(len(split)), description=title):
            attr = split.get_attr(index)
            scan = to_scan(split.get_data(index), attr["path"])
            labels = labels_of(scan)
            if len(strays := labels[(labels < -1) | (labels >= classes)]):
                raise InputError(
                    f"{scan.name} has the label {strays[0]}, but the {classes} classes are"
                    f" 0 to {classes - 1}, and -1 means no label"
                )
            yield scan, attr


class PreparedSplit:
    """Prepared scans in a private folder, so that memory does not grow with the data set."""

    def __init__(
        self, split: Any, title: str, prepare: Callable[[Scan], Prepared], folder: Path
    ) -> None:
        self.split = split
        self.files: list[Path] = []
        digest = hashlib.sha256()
        for scan, _ in scans_of(split, f"Preparing {title}"):
            if not (labels_of(scan) >= 0).any():
                raise InputError(
                    f"{scan.name} has no labels: {title} needs a `label` on vertices or faces"
                )
            for array in vars(scan).values():
                if isinstance(array, np.ndarray):
                    digest.update(array.tobytes())
            self.files.append(folder / f"{title}{len(self.files)}")
            self.files[-1].write_bytes(pickle.dumps(prepare(scan)))
        self.digest = digest.hexdigest()[:12]

    def __len__(self) -> int:
        return len(self.files)

    def __iter__(self) -> Iterator[Prepared]:
        return (pickle.loads(file.read_bytes()) for file in self.files)
