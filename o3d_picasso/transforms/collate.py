"""Lays scans end to end."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from o3d_picasso.io import Scan
from o3d_picasso.nn.batch import Batch


def collate(scans: Sequence[Scan]) -> Batch:
    sizes = tuple(len(scan.points) for scan in scans)
    starts = np.cumsum([0, *sizes[:-1]], dtype=np.int32)

    def where_all_have(key: str) -> Any:
        columns = [getattr(scan, key) for scan in scans]
        return None if any(column is None for column in columns) else _joined(columns)

    def padded(key: str, counts: Sequence[int]) -> Any:
        columns = [getattr(scan, key) for scan in scans]
        return _joined(
            [np.full(n, -1) if c is None else c for c, n in zip(columns, counts, strict=True)]
        ).long()

    return Batch(
        points=where_all_have("points").float(),
        faces=_joined([scan.triangles + start for scan, start in zip(scans, starts, strict=True)]),
        sizes=sizes,
        colors=where_all_have("colors"),
        signatures=where_all_have("signatures"),
        labels=padded("labels", sizes),
        face_labels=padded("face_labels", [len(scan.triangles) for scan in scans]),
        names=tuple(scan.name for scan in scans),
    )


def _joined(columns: Sequence[np.ndarray]) -> torch.Tensor:
    return torch.from_numpy(np.concatenate(columns))
