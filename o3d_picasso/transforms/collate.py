"""Lays scans end to end."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from jaxtyping import Int32

from o3d_picasso.io import Scan
from o3d_picasso.nn.batch import Batch


def join(scans: Sequence[Scan]) -> Scan:
    """One scan, in which instances and superpoints stay distinct. Missing labels become -1."""
    sizes, facets = [len(scan.points) for scan in scans], [len(scan.triangles) for scan in scans]
    starts = np.cumsum([0, *sizes[:-1]], dtype=np.int32)

    def shared(key: str, combine: Any = np.concatenate) -> Any:
        columns = [getattr(scan, key) for scan in scans]
        return None if any(column is None for column in columns) else combine(columns)

    def padded(key: str, counts: Sequence[int]) -> list[np.ndarray]:
        columns = zip((getattr(scan, key) for scan in scans), counts, strict=True)
        return [
            np.full(count, -1, np.int32) if column is None else column for column, count in columns
        ]

    return Scan(
        points=shared("points"),
        faces=np.concatenate(
            [scan.triangles + start for scan, start in zip(scans, starts, strict=True)]
        ),
        colors=shared("colors"),
        labels=np.concatenate(padded("labels", sizes)),
        face_labels=np.concatenate(padded("face_labels", facets)),
        instances=_distinct(padded("instances", sizes)),
        superpoints=shared("superpoints", _distinct),
        basis=shared("basis"),
        signatures=shared("signatures"),
        name=scans[0].name,
    )


def _distinct(columns: Sequence[np.ndarray]) -> Int32[np.ndarray, "N"]:
    """Shifts each column's ids past those before it. Preparation has made them small."""
    starts = np.cumsum([0, *(column.max(initial=-1) + 1 for column in columns)], dtype=np.int32)
    return np.concatenate(
        [np.where(ids < 0, ids, ids + start) for ids, start in zip(columns, starts, strict=False)]
    )


def collate(scans: Sequence[Scan]) -> Batch:
    joined = join([replace(scan, basis=None) for scan in scans])
    arrays = {key: value for key, value in vars(joined).items() if isinstance(value, np.ndarray)}
    tensors: dict[str, Any] = {key: torch.from_numpy(value) for key, value in arrays.items()}
    tensors |= {key: tensors[key].long() for key in ("labels", "face_labels", "instances")}
    tensors["points"] = tensors["points"].float()
    sizes, names = tuple(len(scan.points) for scan in scans), tuple(scan.name for scan in scans)
    return Batch(**tensors, sizes=sizes, names=names)
